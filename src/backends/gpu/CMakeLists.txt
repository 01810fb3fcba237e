file(GLOB sources CONFIGURE_DEPENDS *.cpp)
lamina_library(gpu GLOBS ${sources} kernels/*.cpp PUBLIC lamina_reference PRIVATE lamina_cpu)

option(LAMINA_CUDA "Build the CUDA module, if CUDA 13 and cuDNN 9 are there" ON)
if(LAMINA_CUDA)
  add_subdirectory(cuda)
endif()
