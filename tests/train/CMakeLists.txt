find_package(Protobuf REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(lmdb REQUIRED IMPORTED_TARGET lmdb)
lamina_test(train lamina_train protobuf::libprotobuf PkgConfig::lmdb)
