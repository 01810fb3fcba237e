find_package(nlohmann_json REQUIRED)

lamina_test(profile lamina_profile nlohmann_json::nlohmann_json)
