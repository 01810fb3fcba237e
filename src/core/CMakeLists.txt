lamina_library(core GLOBS *.cpp PUBLIC fmt::fmt Threads::Threads)
target_compile_definitions(lamina_core PUBLIC LAMINA_VERSION="${PROJECT_VERSION}")
