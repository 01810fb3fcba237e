#include "backends/gpu/cuda/implicit_gemm.h"

#include <fmt/format.h>

#include <numeric>

#include "backends/gpu/cuda/compiler.h"
#include "backends/gpu/kernels/epilogue.h"
#include "core/math.h"

namespace lamina::gpu::cuda {
namespace {

using Unit = Tiling::Unit;

constexpr std::string_view kKernel =
#include "backends/gpu/cuda/implicit_gemm.inc"
    ;

constexpr int64_t kSliceBytes = 128;

struct Product {
  explicit Product(const Convolution& convolution)
      : rows(convolution.pixels()),
        columns(convolution.input(kWeights).shape[0]),
        slices(ceil_div(convolution.input(kWeights).byte_size() / columns, kSliceBytes)) {}

  int64_t groups(const Tiling& tiling) const {
    return ceil_div(rows, tiling.rows) * ceil_div(columns, tiling.columns) * tiling.split;
  }
  int64_t steps(const Tiling& tiling) const { return ceil_div(slices, tiling.split); }

  int64_t rows;
  int64_t columns;
  int64_t slices;
};

int threads(const Tiling& tiling) {
  return 32 * tiling.warps[0] * tiling.warps[1] * tiling.warps[2];
}
int64_t stage_bytes(const Tiling& tiling) { return (tiling.rows + tiling.columns) * kSliceBytes; }

// The sums take the ring's place at the end.
int64_t tile_bytes(const Product& product, const Tiling& tiling) {
  return std::max(std::min<int64_t>(tiling.stages, product.steps(tiling)) * stage_bytes(tiling),
                  int64_t{4} * tiling.warps[2] * tiling.rows * (tiling.columns + 8));
}

std::vector<Tiling> tile_shapes(Precision precision, const Chip& chip) {
  const Unit unit = precision == Precision::f32 ? Unit::scalar : Unit::warp;
  std::vector<Tiling> shapes{{unit, 16, 16, {1, 1, 4}}, {unit, 16, 32, {1, 2, 4}},
                             {unit, 32, 16, {2, 1, 4}}, {unit, 32, 32, {2, 1, 4}},
                             {unit, 64, 32, {2, 1, 4}}, {unit, 32, 64, {1, 2, 4}}};
  // wgmma would truncate its operands to TF32, where mma's can be rounded.
  if (chip.capability == kHopper && storage_type(precision) != DType::f32) {
    for (const int columns : {32, 64}) shapes.push_back({Unit::warp_group, 64, columns, {4, 1, 1}});
    for (const int columns : {32, 64, 96, 128, 160, 192, 256}) {
      shapes.push_back({Unit::warp_group, 128, columns, {8, 1, 1}});
    }
  } else {
    shapes.insert(shapes.end(), {{unit, 64, 64, {2, 2, 2}},
                                 {unit, 128, 32, {4, 1, 1}},
                                 {unit, 128, 64, {4, 1, 1}},
                                 {unit, 128, 96, {4, 2, 1}},
                                 {unit, 128, 128, {4, 2, 1}}});
  }
  return shapes;
}

// Rough clock cycles: enough to tell which few to measure.
double estimate(const Product& product, const Tiling& tiling, const Chip& chip) {
  constexpr std::array kSlicesPerCycle{3.0, 30.0, 60.0};  // products of a row by a column, by unit
  constexpr double kBytesPerCycle = 40;
  constexpr double kCyclesPerStep = 60;
  constexpr double kCyclesToJoin = 900;
  const double area = tiling.rows * tiling.columns;
  const double step = area / kSlicesPerCycle.at(static_cast<size_t>(tiling.unit)) +
                      static_cast<double>(stage_bytes(tiling)) / kBytesPerCycle + kCyclesPerStep;
  const double finish = area * tiling.warps[2] / 16 + (tiling.split > 1 ? kCyclesToJoin : 0);
  return static_cast<double>(ceil_div(product.groups(tiling), chip.multiprocessors)) *
         (static_cast<double>(product.steps(tiling)) * step + finish);
}

// One multiply-add of a warp's or a warp group's fragments.
std::string multiply(Precision precision, const Tiling& tiling) {
  const std::string_view type =
      std::array{"", "tf32", "f16", "bf16"}.at(static_cast<size_t>(precision));
  if (tiling.unit == Unit::scalar) return "";
  if (tiling.unit == Unit::warp) {
    return fmt::format(R"(FUNCTION void multiply(float* c, const uint* a, const uint* b) {{
      asm("mma.sync.aligned.m16n8k{0}.row.col.f32.{1}.{1}.f32 "
          "{{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, {{%8, %9}}, {{%0, %1, %2, %3}};"
          : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1])); }})",
                       precision == Precision::tf32 ? 8 : 16, type);
  }
  std::vector<int> sums(tiling.columns / 2);
  std::iota(sums.begin(), sums.end(), 0);
  return fmt::format(R"(FUNCTION void multiply(float* c, ulong a, ulong b) {{
    asm volatile("wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {{%{2}}}, %{4}, %{5}, 1, 1, 1, 0, 0;"
                 : "+f"(c[{3}]) : "l"(a), "l"(b)); }})",
                     tiling.columns, type, fmt::join(sums, ", %"), fmt::join(sums, "]), \"+f\"(c["),
                     sums.size(), sums.size() + 1);
}

}  // namespace

std::string Tiling::name() const {
  return fmt::format("{} {}x{}{}", std::array{"ffma", "mma", "wgmma"}.at(static_cast<size_t>(unit)),
                     rows, columns, split > 1 ? fmt::format(" split {}", split) : "");
}

std::vector<Tiling> promising_tilings(const Convolution& convolution, Precision precision,
                                      const Chip& chip) {
  constexpr int kMostStages = 8;
  const Product product(convolution);
  const int most_split = chip.capability >= kHopper ? 8 : 1;
  std::vector<std::pair<double, Tiling>> ranking;
  for (Tiling tiling : tile_shapes(precision, chip)) {
    for (; tiling.split <= std::min<int64_t>(most_split, product.slices); tiling.split *= 2) {
      // Leaves room for other groups, of this kernel or the next.
      const bool crowded = product.groups(tiling) > 2 * chip.multiprocessors;
      const int64_t room = (chip.shared_bytes - 4096) / (crowded ? 3 : 2);
      tiling.stages =
          static_cast<int>(std::clamp<int64_t>(room / stage_bytes(tiling), 3, kMostStages));
      if (tile_bytes(product, tiling) + 4 * tiling.columns > chip.shared_bytes) continue;
      ranking.emplace_back(estimate(product, tiling, chip), tiling);
      if (product.groups(tiling) >= chip.multiprocessors) break;
    }
  }
  std::stable_sort(ranking.begin(), ranking.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
  const bool large = product.groups(ranking.front().second) > 2 * chip.multiprocessors;
  ranking.resize(std::min<size_t>(ranking.size(), large ? 4 : 8));
  std::vector<Tiling> tilings;
  tilings.reserve(ranking.size());
  for (const auto& [cycles, tiling] : ranking) tilings.push_back(tiling);
  return tilings;
}

Source generate_implicit_gemm(const Convolution& convolution, Precision precision,
                              const Tiling& tiling) {
  const Product product(convolution);
  const View& x = convolution.input(kData);
  const View& y = convolution.task.outputs[0];
  const int64_t vector = kVectorBytes / static_cast<int64_t>(size_of(x.dtype));

  SourceWriter writer(output_lanes(convolution, vector));
  writer.add_argument("x", x, 1, true);
  writer.add_argument("weights", convolution.input(kWeights), 1, true);
  add_epilogue(writer, convolution);
  writer.define({{"FIXED", convolution.fixed}});
  writer.define_window(convolution.window());
  writer.define({{"M", product.rows}, {"N", product.columns}, {"CHUNKS", x.shape[1] / vector}});
  writer.define({{"H", x.shape[2]}, {"W", x.shape[3]}, {"PITCH", row_pitch(x, 1) / vector}});
  writer.define(
      {{"OH", y.shape[2]}, {"OW", y.shape[3]}, {"PADDED", convolution.window().is_padded()}});
  writer.define(
      {{"SCALAR", 0}, {"WARP", 1}, {"WARP_GROUP", 2}, {"UNIT", static_cast<int>(tiling.unit)}});
  writer.define({{"BM", tiling.rows}, {"BN", tiling.columns}, {"SPLIT", tiling.split}});
  writer.define({{"WM", tiling.warps[0]}, {"WN", tiling.warps[1]}, {"WK", tiling.warps[2]}});
  writer.define({{"STAGES", tiling.stages}, {"BIASES_AT", tile_bytes(product, tiling)}});
  writer.add(multiply(precision, tiling));
  writer.add(kKernel);
  Source source = writer
                      .finish(R"(
    convolve(x, weights, bias, [=](Index m, int n, float* v) { READ_RESIDUAL(m, n, v); },
             [=](Index m, int n, float* v) { WRITE_OUTPUT(m, n, v); });)",
                              product.groups(tiling), threads(tiling))
                      .named("implicit_gemm");
  source.shared_bytes = tile_bytes(product, tiling) + sizeof(float) * tiling.columns;
  source.cluster = tiling.split;
  return source;
}

}  // namespace lamina::gpu::cuda
