lamina_library(optimizer GLOBS *.cpp PUBLIC lamina_profile lamina_image PRIVATE lamina_passes)
