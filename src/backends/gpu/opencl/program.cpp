#include "backends/gpu/opencl/program.h"

#include "core/error.h"

namespace lamina::gpu::opencl {
namespace {

using Program = std::shared_ptr<_cl_program>;

constexpr std::string_view kDialect = R"(
#define KERNEL(threads) kernel __attribute__((reqd_work_group_size(threads, 1, 1)))
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL global
#define SHARED local
#define TABLE constant
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define ARGUMENT(name) global uchar* name##_memory, ulong name##_offset
#define BIND(name) global name##_t* const name = (global name##_t*)(name##_memory + name##_offset)
#define GROUP ((uint)get_group_id(0))
#define THREAD ((int)get_local_id(0))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define START
FUNCTION float half_to_float(ushort x) { return vload_half(0, (private half*)&x); }
FUNCTION ushort float_to_half(float x) { ushort y; vstore_half_rte(x, 0, (private half*)&y); return y; }
FUNCTION float maximum(float a, float b) { return a > b || a != a ? a : b; }
)";

// A size has the type that it would have as a literal.
bool is_int(int64_t value) { return value == static_cast<int32_t>(value); }

std::string with_sizes_as_arguments(const Source& source) {
  std::string head = fmt::format("#define NAME {}\n#define SIZES ", source.name);
  for (const auto& [name, value] : source.sizes) {
    head += fmt::format(", {} {}", is_int(value) ? "int" : "long", name);
  }
  return head + "\n" + source.text;
}

bool try_build(const Chip& chip, const Program& program) {
  const bool exact = chip.get<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG) &
                     CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
  const char* options =
      exact ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt" : "-cl-std=CL1.2 -w";
  return clBuildProgram(program.get(), 1, &chip.device, options, nullptr, nullptr) == CL_SUCCESS;
}

Program from_text(const Chip& chip, const std::string& text) {
  const char* start = text.c_str();
  Program program = make("compiling a kernel", clReleaseProgram, clCreateProgramWithSource,
                         chip.context, 1, &start, nullptr);
  if (try_build(chip, program)) return program;
  size_t size = 0;
  clGetProgramBuildInfo(program.get(), chip.device, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
  std::vector<char> log(size + 1);
  clGetProgramBuildInfo(program.get(), chip.device, CL_PROGRAM_BUILD_LOG, size, log.data(),
                        nullptr);
  fail("the OpenCL driver could not compile a kernel: {}", log.data());
}

// Null if the driver does not take it.
Program from_binary(const Chip& chip, const std::string& binary) {
  const size_t size = binary.size();
  const auto* start = reinterpret_cast<const unsigned char*>(binary.data());
  cl_program made =
      clCreateProgramWithBinary(chip.context, 1, &chip.device, &size, &start, nullptr, nullptr);
  if (made == nullptr) return nullptr;
  const Program program(made, clReleaseProgram);
  return try_build(chip, program) ? program : nullptr;
}

std::string binary_of(const Program& program) {
  size_t size = 0;
  check(clGetProgramInfo(program.get(), CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr),
        "compiling a kernel");
  std::string binary(size, '\0');
  char* start = binary.data();
  check(clGetProgramInfo(program.get(), CL_PROGRAM_BINARIES, sizeof start,
                         static_cast<void*>(&start), nullptr),
        "compiling a kernel");
  return binary;
}

Program through_cache(const Chip& chip, const std::string& text) {
  const std::string key =
      fmt::format("{} {}{}", chip.text(CL_DEVICE_NAME), chip.text(CL_DRIVER_VERSION), text);
  if (const std::optional<std::string> known = read_cache("kernels", key)) {
    if (Program program = from_binary(chip, *known)) return program;
  }
  Program program = from_text(chip, text);
  write_cache("kernels", key, binary_of(program));
  return program;
}

}  // namespace

struct Compiler::Compiled {
  Compiled(const Program& program, const std::string& name)
      : kernel(make("loading a kernel", clReleaseKernel, clCreateKernel, program.get(),
                    name.c_str())) {
    check(
        clGetKernelInfo(kernel.get(), CL_KERNEL_NUM_ARGS, sizeof parameters, &parameters, nullptr),
        "loading a kernel");
  }

  void launch(Queue& queue, std::span<const Address> arguments, std::span<const int64_t> sizes,
              size_t groups, size_t threads) {
    const std::lock_guard lock(setting);
    cl_uint next = 0;
    const auto pass = [&]<class T>(T value) {
      // NOLINTNEXTLINE(bugprone-sizeof-expression): a buffer is passed as its handle
      check(clSetKernelArg(kernel.get(), next++, sizeof(T), static_cast<const void*>(&value)),
            "launching a kernel");
    };
    for (const Address& argument : arguments.first((parameters - sizes.size()) / 2)) {
      pass(buffer_of(argument));
      pass(cl_ulong{argument.offset});
    }
    for (const int64_t size : sizes) is_int(size) ? pass(static_cast<cl_int>(size)) : pass(size);
    const size_t all = groups * threads;
    check(clEnqueueNDRangeKernel(handle_of(queue), kernel.get(), 1, nullptr, &all, &threads, 0,
                                 nullptr, nullptr),
          "launching a kernel");
  }

  std::shared_ptr<_cl_kernel> kernel;
  cl_uint parameters = 0;
  std::mutex setting;  // a kernel holds its arguments until it is enqueued
};

Launch Compiler::compile(const Source& source) {
  const bool general = chip_.is_processor();
  const std::string text =
      std::string(kDialect) + (general ? with_sizes_as_arguments(source) : source.specialised());
  const auto compiled = kernels_.get(text, [&] {
    return std::make_shared<Compiled>((general ? from_text : through_cache)(chip_, text),
                                      source.name);
  });
  std::vector<int64_t> sizes;
  for (const auto& [name, value] : source.sizes) {
    if (general) sizes.push_back(value);
  }
  return [compiled, sizes, groups = source.groups, threads = source.threads](
             Queue& queue, std::span<const Address> arguments) {
    compiled->launch(queue, arguments, sizes, groups, threads);
  };
}

}  // namespace lamina::gpu::opencl
