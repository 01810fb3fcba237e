cmake_minimum_required(VERSION 3.22)
project(lamina VERSION 0.1.0 LANGUAGES CXX)

option(LAMINA_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(LAMINA_PYTHON "Build the Python module, which needs nanobind" OFF)
option(LAMINA_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# Where programs find the modules that they load on demand.
set(CMAKE_BUILD_RPATH ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers
                    $<$<BOOL:${LAMINA_WERROR}>:-Werror>)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Every Arm64 CPU has NEON. Highway's run-time choice would also ask for AES, which some lack.
  add_compile_definitions(HWY_COMPILE_ONLY_STATIC TOOLCHAIN_MISS_SYS_AUXV_H)
endif()

include(cmake/components.cmake)
find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(web)

# In dependency order: a folder may include only those before it.
foreach(folder core graph backends passes formats runtime image profile optimizer train http serve hub cli)
  add_subdirectory(src/${folder})
endforeach()

include(cmake/install.cmake)

if(LAMINA_PYTHON)
  add_subdirectory(python)
endif()

if(LAMINA_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(fuzz)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    add_library(without_avx512 MODULE bench/without_avx512.cpp)
  endif()
endif()
