lamina_library(graph GLOBS *.cpp PUBLIC lamina_core)
