find_package(Protobuf REQUIRED)

lamina_library(formats GLOBS *.cpp *.proto PUBLIC lamina_reference PRIVATE lamina_passes protobuf::libprotobuf)

# A schema at formats/caffe/schema.proto is included as "formats/caffe/schema.pb.h".
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
target_include_directories(lamina_formats SYSTEM PUBLIC ${generated})
file(GLOB_RECURSE schemas CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src *.proto)
foreach(schema ${schemas})
  string(REGEX REPLACE "proto$" "pb" stem ${generated}/${schema})
  add_custom_command(
    OUTPUT ${stem}.cc ${stem}.h
    COMMAND protobuf::protoc --cpp_out=${generated} ${schema}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/src
    DEPENDS ${PROJECT_SOURCE_DIR}/src/${schema}
    VERBATIM)
  target_sources(lamina_formats PRIVATE ${stem}.cc ${stem}.h)
  set_source_files_properties(${stem}.cc PROPERTIES COMPILE_OPTIONS "-w;-O1")
endforeach()
