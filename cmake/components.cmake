# Defines the static library lamina_NAME from the sources that GLOBS match.
function(lamina_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "GLOBS;PUBLIC;PRIVATE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${arg_GLOBS})
  add_library(lamina_${name} STATIC ${sources})
  target_include_directories(lamina_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include
                                                   ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(lamina_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# Defines liblamina_NAME.so from the sources in ARGN. The library lamina_LOADER loads it on demand.
function(lamina_module name loader)
  add_library(lamina_${name} MODULE ${ARGN})
  set_target_properties(lamina_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  add_dependencies(lamina_${loader} lamina_${name})
  set_property(GLOBAL APPEND PROPERTY LAMINA_MODULES lamina_${name})
endfunction()

# Defines the test program NAME_test from the sources in and below the current folder.
function(lamina_test name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  # A folder below with a CMakeLists.txt of its own is a program of its own.
  file(GLOB others */CMakeLists.txt)
  foreach(other ${others})
    cmake_path(GET other PARENT_PATH folder)
    file(GLOB_RECURSE theirs ${folder}/*.cpp)
    list(REMOVE_ITEM sources ${theirs})
  endforeach()
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${name}_test PRIVATE LAMINA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  # Test bodies are glue, and optimising them would double the build time.
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST)
endfunction()
