#include <clblast.h>

#include "backends/gpu/kernels/epilogue.h"
#include "backends/gpu/kernels/kernels.h"
#include "backends/gpu/kernels/map.h"
#include "backends/gpu/kernels/tiled_product.h"
#include "backends/gpu/opencl/convolutions.h"
#include "core/error.h"
#include "core/math.h"

namespace lamina::gpu::opencl {
namespace {

using clblast::Layout;
using clblast::Transpose;

void check(clblast::StatusCode status) { opencl::check(static_cast<cl_int>(status), "in CLBlast"); }

// Dense sums of `rows`, a matrix, by transposed weights.
Launch multiply(const View& rows, size_t filters) {
  return [=](Queue& queue, std::span<const Address> at) {
    const auto first = [&](size_t index) { return at[index].offset / sizeof(float); };
    const size_t pixels = rows.shape[0];
    const size_t depth = rows.shape[1];
    const size_t pitch = rows.strides[0];
    cl_command_queue handle = handle_of(queue);
    size_t bytes = 0;
    check(clblast::GemmTempBufferSize<float>(Layout::kRowMajor, Transpose::kNo, Transpose::kNo,
                                             pixels, filters, depth, first(0), pitch, first(1),
                                             filters, first(2), filters, &handle, bytes));
    check(clblast::Gemm(Layout::kRowMajor, Transpose::kNo, Transpose::kNo, pixels, filters, depth,
                        1.F, buffer_of(at[0]), first(0), pitch, buffer_of(at[1]), first(1), filters,
                        0.F, buffer_of(at[2]), first(2), filters, &handle, nullptr,
                        workspace_of(queue, bytes)));
  };
}

// The best of a few register tiles on PoCL, where CLBlast's defaults are several times slower.
void tune_for_processor(const Chip& chip) {
  const size_t width = chip.vector_width();
  const auto set = [&](const char* kernel, const std::unordered_map<std::string, size_t>& values) {
    check(clblast::OverrideParameters(chip.device, kernel, clblast::Precision::kSingle, values));
  };
  set("GemmRoutine", {{"XGEMM_MIN_INDIRECT_SIZE", 0}});
  set("Xgemm", {{"GEMMK", 1},
                {"KREG", width},
                {"KWG", 1},
                {"KWI", 1},
                {"MDIMA", 1},
                {"MDIMC", 1},
                {"MWG", width},
                {"NDIMB", 1},
                {"NDIMC", 1},
                {"NWG", width},
                {"SA", 0},
                {"SB", 0},
                {"STRM", 0},
                {"STRN", 0},
                {"VWM", width},
                {"VWN", width}});
}

// CLBlast would otherwise do this in each call.
Conversion transposition(const View& weights, Device& device) {
  const View from = dense_view({DType::f32, {weights.shape[0], weights.size() / weights.shape[0]}});
  return {device.compile(generate_copy(from, {from, {1, from.shape[0]}}, true)), from.byte_size()};
}

View patches_of(const Convolution& convolution) {
  const View& weights = convolution.input(kWeights);
  return dense_view({DType::f32, {convolution.pixels(), weights.size() / weights.shape[0]}});
}

Routine im2col_product(const Convolution& convolution, Device& device) {
  const View& x = convolution.input(kData);
  const int64_t filters = convolution.input(kWeights).shape[0];
  if (convolution.window() == Window{}) return {"clblast", multiply(as_matrix(x), filters)};
  const View patches = patches_of(convolution);
  MapWriter writer(patches, 1, true);
  add_patches(writer, x, convolution.window(), 1, convolution.task.outputs[0].shape);
  const Launch im2col = device.compile(
      writer.map("const int product = 0; EACH(l) v[l] = 0; READ_PATCH(i0, i1, v)").named("im2col"));
  const Launch product = multiply(patches, filters);
  const auto launch = [=](Queue& queue, std::span<const Address> at) {
    im2col(queue, std::array{at[0], at.back()});
    product(queue, std::array{at.back(), at[1], at[2]});
  };
  return {"im2col clblast", launch, patches.byte_size()};
}

}  // namespace

void add_clblast(std::vector<Candidate>& candidates, const Convolution& convolution,
                 const Chip& chip, Device& device) {
  const size_t most =
      std::min<size_t>(kMaxScratch, chip.get<cl_ulong>(CL_DEVICE_MAX_MEM_ALLOC_SIZE) / 4);
  if (convolution.groups() > 1 || convolution.input(kData).dtype != DType::f32 ||
      patches_of(convolution).byte_size() > most) {
    return;
  }
  const auto build = [=, &device] {
    if (chip.is_processor()) tune_for_processor(chip);
    Routine routine = with_epilogue(im2col_product(convolution, device), convolution, 1, device);
    routine.packing = {transposition(convolution.input(kWeights), device)};
    return routine;
  };
  candidates.push_back({"clblast", build});
}

std::string clblast_version() {
  return fmt::format("{}.{}.{}", CLBLAST_VERSION_MAJOR, CLBLAST_VERSION_MINOR,
                     CLBLAST_VERSION_PATCH);
}

}  // namespace lamina::gpu::opencl
