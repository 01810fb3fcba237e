#include "backends/gpu/cuda/compiler.h"

#include <nvrtc.h>

#include <array>
#include <memory>

#include "backends/gpu/cache.h"
#include "core/error.h"

namespace lamina::gpu::cuda {
namespace {

// From Hopper on, a kernel may be launched while the one before it still runs. START waits for
// that one's results, and lets the next be launched.
constexpr std::string_view kDialect = R"(
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
#define KERNEL(threads) extern "C" __global__ __launch_bounds__(threads)
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__
#define TABLE __device__ const
#define ALIGNED(bytes) __align__(bytes)
#define ARGUMENT(name) name##_t* name
#define BIND(name)
#define GROUP blockIdx.x
#define THREAD ((int)threadIdx.x)
#define BARRIER __syncthreads()
#if __CUDA_ARCH__ >= 900
#define START asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory")
#else
#define START
#endif
#define as_float __uint_as_float
#define as_uint __float_as_uint
FUNCTION float half_to_float(ushort x) { float y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)); return y; }
FUNCTION ushort float_to_half(float x) { ushort y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
FUNCTION float maximum(float a, float b) { float y; asm("max.NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b)); return y; }
)";

void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) fail("NVRTC failed: {}", nvrtcGetErrorString(result));
}

std::string run_compiler(const std::string& text, const std::string& target) {
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, text.c_str(), "kernel.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(&program,
                                                                            nvrtcDestroyProgram);
  const std::array options{target.c_str(), "--disable-warnings"};
  size_t size = 0;
  if (nvrtcCompileProgram(program, options.size(), options.data()) != NVRTC_SUCCESS) {
    check(nvrtcGetProgramLogSize(program, &size));
    std::string log(size, '\0');
    check(nvrtcGetProgramLog(program, log.data()));
    fail("NVRTC could not compile a kernel: {}", log.c_str());
  }
  check(nvrtcGetCUBINSize(program, &size));
  std::string binary(size, '\0');
  check(nvrtcGetCUBIN(program, binary.data()));
  return binary;
}

}  // namespace

std::string compile_to_binary(const Source& source, int capability) {
  const std::string target =
      fmt::format("-arch=sm_{}{}", capability, capability == kHopper ? "a" : "");
  const std::string whole =
      fmt::format("// NVRTC {} {}{}{}", compiler_version(), target, kDialect, source.specialised());
  if (std::optional<std::string> known = read_cache("kernels", whole)) return *known;
  std::string binary = run_compiler(whole, target);
  write_cache("kernels", whole, binary);
  return binary;
}

std::string compiler_version() {
  int major = 0;
  int minor = 0;
  check(nvrtcVersion(&major, &minor));
  return fmt::format("{}.{}", major, minor);
}

}  // namespace lamina::gpu::cuda
