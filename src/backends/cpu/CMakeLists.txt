find_package(hwy REQUIRED)

lamina_library(cpu GLOBS *.cpp PUBLIC lamina_reference hwy::hwy)
# Highway compiles each kernel once for every instruction set left here: AVX-512, AVX2, SSE4, NEON
# and the baseline. Kernels rely on a vector width that is known when compiling, so SVE is left out.
target_compile_definitions(
  lamina_cpu
  PUBLIC "HWY_DISABLED_TARGETS=((HWY_AVX3-1)|HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
