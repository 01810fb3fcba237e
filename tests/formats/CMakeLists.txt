find_package(Protobuf REQUIRED)
lamina_test(formats lamina_formats protobuf::libprotobuf)
