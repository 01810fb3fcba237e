# The pages' styles and scripts, and the distribution's Chart.js, go into the program as text.
find_file(LAMINA_CHART_JS NAMES chart.umd.min.js chart.umd.js chart.min.js
          PATHS /usr/share /usr/local/share /usr/lib /usr/local/lib
          PATH_SUFFIXES javascript/chart.js nodejs/chart.js/dist node_modules/chart.js/dist
          DOC "Chart.js 3 or later, as one script for browsers" REQUIRED)
configure_file(${LAMINA_CHART_JS} chart.js COPYONLY)

file(GLOB files CONFIGURE_DEPENDS *.css *.js)
list(APPEND files ${CMAKE_CURRENT_BINARY_DIR}/chart.js)
set(embed ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
add_custom_command(OUTPUT web_files.cpp DEPENDS ${files} ${embed} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=web_files.cpp "-DFILES=${files}" -P ${embed})
add_library(lamina_web STATIC web_files.cpp)
target_include_directories(lamina_web PRIVATE ${PROJECT_SOURCE_DIR}/src)
