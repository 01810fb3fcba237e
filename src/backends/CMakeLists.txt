lamina_library(reference GLOBS reference/*.cpp host.cpp PUBLIC lamina_graph)
