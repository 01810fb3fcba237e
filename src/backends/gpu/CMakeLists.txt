file(GLOB sources CONFIGURE_DEPENDS *.cpp)
lamina_library(gpu GLOBS kernels/*.cpp PUBLIC lamina_reference PRIVATE lamina_cpu)
target_sources(lamina_gpu PRIVATE ${sources})  # GLOBS would reach into the drivers' folders

option(LAMINA_OPENCL "Build the OpenCL module, if OpenCL and CLBlast are there" ON)
if(LAMINA_OPENCL)
  add_subdirectory(opencl)
endif()

option(LAMINA_CUDA "Build the CUDA module, if CUDA 13 and cuDNN 9 are there" ON)
if(LAMINA_CUDA)
  add_subdirectory(cuda)
endif()
