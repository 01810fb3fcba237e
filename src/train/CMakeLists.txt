find_package(Protobuf REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(lmdb REQUIRED IMPORTED_TARGET lmdb)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
lamina_library(train GLOBS ${sources} caffe/*.cpp data/*.cpp PUBLIC lamina_image
               PRIVATE lamina_cpu lamina_profile protobuf::libprotobuf PkgConfig::lmdb ${CMAKE_DL_LIBS})

# MPI is a module, so that no other command waits for its libraries to load.
option(LAMINA_MPI "Build the module that trains under mpirun, if Open MPI is there" ON)
if(LAMINA_MPI)
  pkg_check_modules(mpi QUIET IMPORTED_TARGET ompi-c)
endif()
if(LAMINA_MPI AND mpi_FOUND)
  lamina_module(mpi train mpi/module.cpp)
  target_include_directories(lamina_mpi PRIVATE ${PROJECT_SOURCE_DIR}/include
                                                ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(lamina_mpi PRIVATE OMPI_SKIP_MPICXX)
  target_link_libraries(lamina_mpi PRIVATE PkgConfig::mpi)
endif()
