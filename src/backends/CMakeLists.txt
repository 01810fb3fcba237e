lamina_library(reference GLOBS reference/*.cpp host.cpp PUBLIC lamina_graph)
lamina_library(backends GLOBS open.cpp PUBLIC lamina_cpu PRIVATE ${CMAKE_DL_LIBS})
add_subdirectory(cpu)
add_subdirectory(gpu)
