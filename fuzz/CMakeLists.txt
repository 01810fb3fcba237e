# scripts/fuzz links and runs the targets. Any other build only compiles them, so that none rots.
find_package(Protobuf REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(lmdb REQUIRED IMPORTED_TARGET lmdb)

add_library(fuzz_harness OBJECT harness.cpp mutator.cpp)
target_include_directories(fuzz_harness PUBLIC .)
target_link_libraries(fuzz_harness PUBLIC lamina_profile protobuf::libprotobuf)

function(lamina_fuzzer name)
  if(LAMINA_SANITIZERS MATCHES fuzzer)
    add_executable(fuzz_${name} targets/${name}.cpp)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT targets/${name}.cpp)
    target_compile_options(fuzz_${name} PRIVATE -O0)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE fuzz_harness ${ARGN})
endfunction()

lamina_fuzzer(caffe lamina_train)
lamina_fuzzer(graphs)
lamina_fuzzer(profiles)
lamina_fuzzer(small_files lamina_train PkgConfig::lmdb)

# The thread pool's tests alone, for scripts/sanitize.
if(LAMINA_SANITIZERS STREQUAL thread)
  find_package(GTest REQUIRED)
  add_executable(threads_test ../tests/backends/cpu/threads_test.cpp)
  target_include_directories(threads_test PRIVATE ../tests)
  target_compile_definitions(threads_test PRIVATE LAMINA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(threads_test PRIVATE lamina_cpu GTest::gmock GTest::gtest_main)
endif()
