find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(MD REQUIRED IMPORTED_TARGET libmd)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
lamina_library(hub GLOBS ${sources} PUBLIC lamina_profile lamina_http
               PRIVATE nlohmann_json::nlohmann_json PkgConfig::MD ${CMAKE_DL_LIBS})

# Each database's library is behind a module, so that no other command spends time loading it.
find_package(SQLite3 3.35 REQUIRED)
lamina_module(sqlite hub drivers/sqlite.cpp)
target_link_libraries(lamina_sqlite PRIVATE lamina_core SQLite::SQLite3)
pkg_check_modules(PQ IMPORTED_TARGET libpq)
if(PQ_FOUND)
  lamina_module(postgresql hub drivers/postgresql.cpp)
  target_link_libraries(lamina_postgresql PRIVATE lamina_core PkgConfig::PQ)
endif()
