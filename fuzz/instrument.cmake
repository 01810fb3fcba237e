# Given as CMAKE_PROJECT_INCLUDE, builds everything with Clang and -fsanitize=${LAMINA_SANITIZERS},
# as quickly as that can be done.
add_compile_options(-O1 -gline-tables-only -fno-omit-frame-pointer -march=native
                    -fsanitize=${LAMINA_SANITIZERS} -fno-sanitize-recover=all
                    -fsanitize-ignorelist=${CMAKE_CURRENT_LIST_DIR}/libraries.ignore)
add_compile_definitions(HWY_COMPILE_ONLY_STATIC _GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=${LAMINA_SANITIZERS})

function(lamina_shorten_build)
  foreach(name graph reference cpu passes formats plan runtime image profile optimizer train hub)
    target_precompile_headers(lamina_${name} PRIVATE
      <algorithm> <cmath> <filesystem> <functional> <map> <memory> <mutex> <numeric> <optional>
      <set> <span> <unordered_map> <unordered_set> <variant> <vector> <fmt/core.h>)
  endforeach()
  # Hundreds of unrolled loops, which would take longer to instrument than all the rest.
  file(GLOB tiles ${PROJECT_SOURCE_DIR}/src/backends/cpu/conv/*tiles.cpp)
  set_source_files_properties(${tiles} TARGET_DIRECTORY lamina_cpu PROPERTIES
                              COMPILE_OPTIONS "-fno-sanitize=all;-g0" SKIP_PRECOMPILE_HEADERS ON)
  # It has a level of optimisation of its own.
  set_source_files_properties(${PROJECT_SOURCE_DIR}/src/image/preprocessor.cpp
                              TARGET_DIRECTORY lamina_image PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endfunction()
cmake_language(DEFER CALL lamina_shorten_build)
