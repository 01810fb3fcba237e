find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_lamina NB_SUPPRESS_WARNINGS arrays.cpp module.cpp)
target_link_libraries(_lamina PRIVATE lamina_profile)
target_compile_options(nanobind-static PRIVATE -w)

if(SKBUILD)
  set_target_properties(_lamina PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS _lamina LIBRARY DESTINATION lamina)
  # No relative path leads from here to the command's copies in every installation.
  foreach(device cuda opencl)
    if(TARGET lamina_${device})
      install(TARGETS lamina_${device} LIBRARY DESTINATION lamina)
    endif()
  endforeach()
else()
  # Leaves an importable package in the build folder.
  set_target_properties(_lamina PROPERTIES LIBRARY_OUTPUT_DIRECTORY lamina)
  foreach(file __init__.py _lamina.pyi py.typed)
    configure_file(lamina/${file} lamina/${file} COPYONLY)
  endforeach()
endif()
