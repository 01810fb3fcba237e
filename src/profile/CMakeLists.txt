find_package(nlohmann_json REQUIRED)

lamina_library(profile GLOBS *.cpp PUBLIC lamina_runtime PRIVATE nlohmann_json::nlohmann_json
               lamina_web)
