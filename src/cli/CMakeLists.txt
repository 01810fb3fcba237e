find_package(CLI11 REQUIRED)

lamina_library(cli GLOBS *.cpp PRIVATE lamina_profile lamina_optimizer lamina_image lamina_hub lamina_train lamina_serve CLI11::CLI11)
# Parsing arguments takes no time, and optimising CLI11 would take half a minute.
set_source_files_properties(parser.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(lamina ../main.cpp)
target_link_libraries(lamina PRIVATE lamina_cli)
