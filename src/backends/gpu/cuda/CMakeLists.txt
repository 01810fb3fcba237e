find_package(CUDAToolkit 13 QUIET)
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
find_path(CUPTI_INCLUDE_DIR cupti.h
          HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_LIBRARY_ROOT}/extras/CUPTI/include)
if(NOT CUDAToolkit_FOUND OR NOT CUPTI_INCLUDE_DIR OR NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
  message(STATUS "CUDA 13 with CUPTI, or cuDNN 9, was not found, so the CUDA module is left out")
  return()
endif()

# The kernel is compiled at run time, so its text goes in as a string.
file(READ implicit_gemm.cuh kernel)
file(CONFIGURE OUTPUT implicit_gemm.inc CONTENT "R\"cuda(\n@kernel@)cuda\"" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS implicit_gemm.cuh)

# This part needs no driver, so tests can compile kernels on any machine.
lamina_library(cuda_kernels GLOBS compiler.cpp implicit_gemm.cpp PUBLIC lamina_gpu CUDA::nvrtc)
target_include_directories(lamina_cuda_kernels PRIVATE ${PROJECT_BINARY_DIR}/src)

lamina_module(cuda backends cublas.cpp cudnn.cpp device.cpp driver.cpp trace.cpp)
target_include_directories(lamina_cuda SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR} ${CUPTI_INCLUDE_DIR})
target_link_libraries(lamina_cuda PRIVATE lamina_cuda_kernels ${CUDNN_LIBRARY} CUDA::cublasLt
                                          CUDA::cuda_driver ${CMAKE_DL_LIBS})
# The toolkit's libcuda is a stub, and must not be on the module's search path.
set_target_properties(lamina_cuda PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH "${CUDAToolkit_LIBRARY_DIR};${CUDAToolkit_LIBRARY_ROOT}/extras/CUPTI/lib64")
