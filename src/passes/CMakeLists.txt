lamina_library(passes GLOBS *.cpp PUBLIC lamina_graph PRIVATE lamina_reference)
