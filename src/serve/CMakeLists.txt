find_package(Boost 1.74 CONFIG REQUIRED)
find_package(nlohmann_json REQUIRED)

lamina_library(serve GLOBS *.cpp PUBLIC lamina_image
               PRIVATE lamina_http lamina_train lamina_cpu Boost::headers nlohmann_json::nlohmann_json)
