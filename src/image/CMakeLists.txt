find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(image_libraries REQUIRED IMPORTED_TARGET libexif libwebpdemux libwebp)
find_path(STB_INCLUDE_DIR stb_easy_font.h PATH_SUFFIXES stb REQUIRED)

lamina_library(image GLOBS *.cpp PUBLIC lamina_runtime
               PRIVATE lamina_cpu JPEG::JPEG PNG::PNG PkgConfig::image_libraries
                       nlohmann_json::nlohmann_json)
target_include_directories(lamina_image SYSTEM PRIVATE ${STB_INCLUDE_DIR})
# The loops over pixels want the vectoriser.
set_source_files_properties(preprocessor.cpp PROPERTIES COMPILE_OPTIONS -O3)
