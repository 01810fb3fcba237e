#include "backends/gpu/kernels/tiled_product.h"
#include "backends/gpu/opencl/convolutions.h"
#include "backends/gpu/opencl/program.h"
#include "backends/gpu/winograd.h"
#include "backends/module.h"
#include "core/error.h"

namespace lamina::gpu::opencl {
namespace {

class OpenClDevice final : public Device {
 public:
  explicit OpenClDevice(bool has_winograd) : has_winograd_(has_winograd) {}

  DeviceInfo info() const override {
    return {
        "opencl",
        chip_.text(CL_DEVICE_NAME),
        chip_.text(CL_DEVICE_OPENCL_C_VERSION).substr(0, std::string_view("OpenCL C 1.2").size()),
        chip_.is_processor() ? units() : 1,
        {{"OpenCL driver", chip_.text(CL_DRIVER_VERSION)}, {"CLBlast", clblast_version()}}};
  }

  // Some drivers give the first level of the cache, and some nothing.
  size_t cache_bytes() const override {
    constexpr size_t kLeast = size_t{256} << 10;
    return std::max<size_t>(chip_.get<cl_ulong>(CL_DEVICE_GLOBAL_MEM_CACHE_SIZE), kLeast);
  }

  int units() const override {
    return static_cast<int>(chip_.get<cl_uint>(CL_DEVICE_MAX_COMPUTE_UNITS));
  }

  // On a processor, the register tile that fits always wins, and the rest are slow to compile.
  bool tunes() const override { return !chip_.is_processor(); }

  Memory allocate(size_t bytes) override { return opencl::allocate(chip_, bytes); }
  Memory allocate_pinned(size_t bytes) override { return opencl::allocate_pinned(chip_, bytes); }
  std::unique_ptr<Queue> make_queue() override { return opencl::make_queue(chip_); }
  Launch compile(const Source& source) override { return compiler_.compile(source); }

  std::vector<Candidate> candidates(const Convolution& convolution) override {
    std::vector<Candidate> all = implicit_gemms(convolution);
    add_clblast(all, convolution, chip_, *this);
    if (has_winograd_) {
      add_winograd(all, convolution, *this,
                   [this](const Convolution& product) { return implicit_gemms(product); });
    }
    return all;
  }

 private:
  std::vector<Candidate> implicit_gemms(const Convolution& convolution) {
    std::vector<Candidate> all;
    add_register_tiles(all, convolution, chip_, *this);
    // Where local memory is real, it makes the other register tiles pointless.
    if (chip_.get<cl_device_local_mem_type>(CL_DEVICE_LOCAL_MEM_TYPE) == CL_LOCAL) all.resize(1);
    add_tiled_convolution(all, convolution, *this);
    return all;
  }

  Chip chip_ = Chip::open();
  Compiler compiler_{chip_};
  bool has_winograd_;
};

}  // namespace
}  // namespace lamina::gpu::opencl

void lamina_open_module(const lamina::BackendOptions& options,
                        std::shared_ptr<lamina::Backend>& backend) {
  using namespace lamina::gpu;
  if (options.precision != "f32" && options.precision != "f16" && options.precision != "bf16") {
    lamina::fail(
        "precision '{}' is not available through OpenCL, which has 'f32', 'f16' and 'bf16'",
        options.precision);
  }
  const Precision precision = parse_precision(options.precision);
  const bool has_winograd = precision == Precision::f32 && !options.direct_only;
  backend = make_backend(std::make_shared<opencl::OpenClDevice>(has_winograd), precision);
}
