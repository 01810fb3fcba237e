find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(MD REQUIRED IMPORTED_TARGET libmd)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
lamina_library(hub GLOBS ${sources} PUBLIC lamina_profile lamina_http
               PRIVATE nlohmann_json::nlohmann_json PkgConfig::MD ${CMAKE_DL_LIBS})

# Each database's library is behind a module, so that no other command spends time loading it.
function(lamina_driver name library)
  add_library(lamina_${name} MODULE drivers/${name}.cpp)
  target_link_libraries(lamina_${name} PRIVATE lamina_core ${library})
  set_target_properties(lamina_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  add_dependencies(lamina_hub lamina_${name})
  if(SKBUILD)
    install(TARGETS lamina_${name} LIBRARY DESTINATION ${SKBUILD_DATA_DIR}/lib)
  endif()
endfunction()

find_package(SQLite3 3.35 REQUIRED)
lamina_driver(sqlite SQLite::SQLite3)
pkg_check_modules(PQ IMPORTED_TARGET libpq)
if(PQ_FOUND)
  lamina_driver(postgresql PkgConfig::PQ)
endif()
