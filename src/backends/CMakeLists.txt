lamina_library(reference GLOBS reference/*.cpp host.cpp PUBLIC lamina_graph)
lamina_library(backends GLOBS open.cpp PUBLIC lamina_cpu)
add_subdirectory(cpu)
