find_package(CLI11 REQUIRED)

lamina_library(cli GLOBS *.cpp PRIVATE lamina_profile lamina_optimizer lamina_image lamina_hub lamina_train lamina_serve CLI11::CLI11)
# CLI11 is slow to optimise. With -O0, the linker would give every file its copies of std's functions.
set_source_files_properties(parser.cpp PROPERTIES COMPILE_OPTIONS -O1)

add_executable(lamina ../main.cpp)
target_link_libraries(lamina PRIVATE lamina_cli)
