# What `cmake --install` and a wheel hold. The target `installable` builds it.

include(GNUInstallDirs)
if(SKBUILD)
  # pip puts scripts in PREFIX/bin and data in PREFIX. The program itself is the command, so that no
  # interpreter starts before it or holds back Ctrl-C.
  set(bin ${SKBUILD_SCRIPTS_DIR})
  set(lib ${SKBUILD_DATA_DIR}/lib)
  set(share ${SKBUILD_DATA_DIR}/share)
  set(man ${share}/man)
  set(bin_to_lib ../lib)
else()
  set(bin ${CMAKE_INSTALL_BINDIR})
  set(lib ${CMAKE_INSTALL_LIBDIR})
  set(share ${CMAKE_INSTALL_DATADIR})
  set(man ${CMAKE_INSTALL_MANDIR})
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
endif()

add_custom_target(installable ALL DEPENDS lamina)
set_target_properties(lamina PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib}/lamina)
install(TARGETS lamina RUNTIME DESTINATION ${bin})
get_property(modules GLOBAL PROPERTY LAMINA_MODULES)
install(TARGETS ${modules} LIBRARY DESTINATION ${lib}/lamina)

# Installs what `lamina ARGN` prints as FOLDER/NAME.
function(lamina_install_printed folder name)
  set(file ${PROJECT_BINARY_DIR}/share/${name})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share)
  add_custom_command(OUTPUT ${file} COMMAND lamina ${ARGN} > ${file} DEPENDS lamina VERBATIM)
  target_sources(installable PRIVATE ${file})
  install(FILES ${file} DESTINATION ${folder})
endfunction()

if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  lamina_install_printed(${man}/man1 lamina.1 manual)
  lamina_install_printed(${share}/bash-completion/completions lamina completion bash)
  lamina_install_printed(${share}/zsh/site-functions _lamina completion zsh)
  lamina_install_printed(${share}/fish/vendor_completions.d lamina.fish completion fish)
endif()

if(SKBUILD)
  return()
endif()

# The library exports what these two files define, which is include/lamina, and hides the rest. So
# its users need none of the packages that it was built from, and cannot clash with its internals.
add_library(lamina_shared SHARED src/core/tensor.cpp src/runtime/model.cpp)
add_library(lamina::lamina ALIAS lamina_shared)
add_dependencies(installable lamina_shared)
target_link_libraries(lamina_shared PRIVATE lamina_runtime)
target_link_options(lamina_shared PRIVATE LINKER:--exclude-libs,ALL)
target_compile_features(lamina_shared INTERFACE cxx_std_20)
target_include_directories(lamina_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(lamina_shared PROPERTIES
  OUTPUT_NAME lamina
  EXPORT_NAME lamina
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  CXX_VISIBILITY_PRESET default
  VISIBILITY_INLINES_HIDDEN ON
  EXPORT_COMPILE_COMMANDS OFF
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  INSTALL_RPATH $ORIGIN/lamina)
install(TARGETS lamina_shared EXPORT lamina LIBRARY DESTINATION ${lib}
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/lamina TYPE INCLUDE)
install(EXPORT lamina FILE lamina-config.cmake NAMESPACE lamina:: DESTINATION ${lib}/cmake/lamina)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(lamina-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/lamina-config-version.cmake DESTINATION ${lib}/cmake/lamina)

install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)
