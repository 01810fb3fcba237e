find_package(Boost 1.74 CONFIG REQUIRED)

lamina_library(http GLOBS *.cpp PUBLIC lamina_profile PRIVATE Boost::headers Threads::Threads)
target_compile_definitions(lamina_http PRIVATE BOOST_ASIO_NO_DEPRECATED BOOST_BEAST_USE_STD_STRING_VIEW)
# Asio 1.74 uses std::exchange without including its header.
target_compile_options(lamina_http PRIVATE "SHELL:-include utility")
