#include "backends/gpu/cache.h"
#include "backends/gpu/cuda/compiler.h"
#include "backends/gpu/cuda/driver.h"
#include "backends/gpu/cuda/implicit_gemm.h"
#include "backends/gpu/cuda/libraries.h"
#include "backends/gpu/winograd.h"
#include "backends/module.h"
#include "core/error.h"

namespace lamina::gpu::cuda {
namespace {

int attribute(CUdevice_attribute name) {
  int value = 0;
  check(cuDeviceGetAttribute(&value, name, the_device()), "asking about the GPU");
  return value;
}

// A compiled kernel with its grid.
class Program {
 public:
  Program(const Source& source, const Chip& chip)
      : config_{static_cast<unsigned>(source.groups),      1, 1,
                static_cast<unsigned>(source.threads),     1, 1,
                static_cast<unsigned>(source.shared_bytes)},
        cluster_(source.cluster),
        starts_early_(chip.capability >= kHopper) {
    const std::string binary = compile_to_binary(source, chip.capability);
    const auto lock = lock_recording();
    enter_context();
    CUmodule module = nullptr;
    check(cuModuleLoadData(&module, binary.data()), "loading a kernel");
    module_ = own(module, cuModuleUnload);
    check(cuModuleGetFunction(&function_, module, source.name.c_str()), "loading a kernel");
    if (source.shared_bytes == 0) return;
    // Kernels that divide the cache differently cannot share a multiprocessor.
    for (const auto& [name, value] :
         {std::pair{CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, config_.sharedMemBytes},
          {CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, CU_SHAREDMEM_CARVEOUT_MAX_SHARED}}) {
      check(cuFuncSetAttribute(function_, name, static_cast<int>(value)), "loading a kernel");
    }
  }

  void operator()(Queue& queue, std::span<const Address> arguments) const {
    std::vector<void*> pointers(arguments.size());
    std::vector<void*> parameters(arguments.size());
    for (size_t index = 0; index < arguments.size(); ++index) {
      pointers[index] = pointer(arguments[index]);
      parameters[index] = static_cast<void*>(&pointers[index]);
    }
    std::vector<CUlaunchAttribute> attributes;
    if (cluster_ > 1) {
      attributes.push_back({CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION});
      attributes.back().value.clusterDim = {cluster_, 1, 1};
    }
    if (starts_early_ && follows_kernels(queue)) {
      attributes.push_back({CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION});
      attributes.back().value.programmaticStreamSerializationAllowed = 1;
    }
    CUlaunchConfig config = config_;
    config.hStream = stream_of(queue);
    config.attrs = attributes.data();
    config.numAttrs = attributes.size();
    check(cuLaunchKernelEx(&config, function_, parameters.data(), nullptr), "launching a kernel");
  }

 private:
  CUlaunchConfig config_;
  unsigned cluster_;
  bool starts_early_;
  std::shared_ptr<CUmod_st> module_;
  CUfunction function_ = nullptr;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(Precision precision, bool direct_only)
      : precision_(precision),
        direct_only_(direct_only),
        chip_{10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                  attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
              attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
              attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)} {
    if (chip_.capability < kAmpere) {
      fail("the GPU's compute capability is {}.{}, expected 8.0 or later", chip_.capability / 10,
           chip_.capability % 10);
    }
  }

  DeviceInfo info() const override {
    std::array<char, 256> name{};
    check(cuDeviceGetName(name.data(), name.size(), the_device()), "asking about the GPU");
    return {"cuda",
            name.data(),
            fmt::format("sm_{}", chip_.capability),
            1,
            {{"NVRTC", compiler_version()},
             {"cuDNN", cudnn_version()},
             {"cuBLASLt", cublas_version()}}};
  }

  size_t cache_bytes() const override { return attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE); }

  int units() const override { return chip_.multiprocessors; }
  bool overlaps_copies() const override { return true; }

  Memory allocate(size_t bytes) override {
    enter_context();
    CUdeviceptr start = 0;
    const CUresult result = cuMemAlloc(&start, std::max<size_t>(bytes, 1));
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      size_t available = 0;
      size_t total = 0;
      check(cuMemGetInfo(&available, &total), "asking about the GPU");
      fail(
          "this needs {:.1f} GB more of the GPU's memory, of which {:.1f} of {:.1f} GB are free; "
          "try a smaller batch",
          gigabytes(bytes), gigabytes(available), gigabytes(total));
    }
    check(result, "allocating memory");
    return own(reinterpret_cast<void*>(start),  // NOLINT(performance-no-int-to-ptr)
               [start](void*) { cuMemFree(start); });
  }

  Memory allocate_pinned(size_t bytes) override {
    enter_context();
    void* start = nullptr;
    check(cuMemAllocHost(&start, std::max<size_t>(bytes, 1)),
          fmt::format("pinning {:.1f} GB of memory for inputs and outputs", gigabytes(bytes)));
    return own(start, cuMemFreeHost);
  }

  std::unique_ptr<Queue> make_queue() override { return make_stream(); }

  Launch compile(const Source& source) override {
    const std::string key = fmt::format("{} {}", source.groups, source.specialised());
    return programs_.get(key, [&] { return Program(source, chip_); });
  }

  std::vector<Candidate> candidates(const Convolution& convolution) override {
    std::vector<Candidate> all;
    if (convolution.groups() == 1) {
      for (const Tiling& tiling : promising_tilings(convolution, precision_, chip_)) {
        all.push_back({tiling.name(), [=, this] {
                         return Routine{tiling.name(), Program(generate_implicit_gemm(
                                                                   convolution, precision_, tiling),
                                                               chip_)};
                       }});
      }
    }
    if (precision_ == Precision::f32 && !direct_only_)
      add_winograd(all, convolution, *this, cublas_products);
    add_cublas(all, convolution, precision_);
    add_cudnn(all, convolution, precision_);
    return all;
  }

  std::vector<Candidate> weight_gradients(const Convolution& convolution) override {
    std::vector<Candidate> all;
    add_cublas(all, convolution, precision_);
    add_cudnn_gradient(all, convolution, precision_, *this);
    return all;
  }

 private:
  Precision precision_;
  bool direct_only_;
  Chip chip_;
  Memo<Launch> programs_;
};

}  // namespace
}  // namespace lamina::gpu::cuda

void lamina_open_module(const lamina::BackendOptions& options,
                        std::shared_ptr<lamina::Backend>& backend) {
  using namespace lamina::gpu;
  const Precision precision = parse_precision(options.precision);
  backend =
      make_backend(std::make_shared<cuda::CudaDevice>(precision, options.direct_only), precision);
}
