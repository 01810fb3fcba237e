find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)

lamina_library(profile GLOBS *.cpp PUBLIC lamina_runtime
               PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB lamina_web)
