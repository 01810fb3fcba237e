// What can be checked without a GPU.
#include <bitset>

#include "backends/gpu/cache.h"
#include "backends/gpu/cuda/compiler.h"
#include "backends/gpu/cuda/implicit_gemm.h"
#include "backends/gpu/dependencies.h"
#include "backends/gpu/kernels/kernels.h"
#include "backends/gpu/kernels/winograd.h"
#include "backends/gpu/stretches.h"
#include "support/conv_cases.h"
#include "support/op_cases.h"

namespace lamina::testing {
namespace {

using gpu::Region;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

Region channels(int64_t first, int64_t count, bool written) {
  return gpu::region_of(channels_last_view({DType::f32, {1, count, 5, 5}}, 32), first * 4, written);
}

TEST(GpuDependencies, PartsOfAConcatenationAreIndependent) {
  const std::vector<std::vector<Region>> steps{{channels(0, 8, true)},
                                               {channels(8, 24, true)},
                                               {channels(0, 32, false)},
                                               {channels(4, 8, false)},
                                               {channels(0, 4, true)}};
  EXPECT_THAT(gpu::find_dependencies(steps),
              ElementsAre(IsEmpty(), IsEmpty(), UnorderedElementsAre(0, 1),
                          UnorderedElementsAre(0, 1), ElementsAre(2)));
}

TEST(GpuDependencies, OrderEveryPairThatSharesAWrittenByte) {
  constexpr size_t kSteps = 600;
  constexpr size_t kBytes = 512;
  std::mt19937 random(1);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  std::vector<std::vector<Region>> steps;
  std::vector<std::bitset<kBytes>> touched(kSteps);
  for (auto& bytes : touched) {
    const int64_t pitch = 8 << below(2);
    const View view = channels_last_view({DType::u8, {1, 1 + below(4), 1, 1 + below(3)}}, pitch);
    const int64_t first = below(kBytes - 3 * pitch);
    steps.push_back({gpu::region_of(view, first, below(2) == 0)});
    reference::for_each_element<1>(view.shape, {view.strides},
                                   [&](int64_t, const auto& at) { bytes.set(first + at[0]); });
  }
  const auto after = gpu::find_dependencies(steps);
  std::vector<std::bitset<kSteps>> waits(kSteps);
  for (size_t now = 0; now < kSteps; ++now) {
    for (const size_t earlier : after[now]) (waits[now] |= waits[earlier]).set(earlier);
    for (size_t earlier = 0; earlier < now; ++earlier) {
      const bool writes = steps[now][0].written || steps[earlier][0].written;
      ASSERT_TRUE(waits[now][earlier] || !writes || (touched[now] & touched[earlier]).none())
          << now << " does not wait for " << earlier;
    }
  }
}

class GpuCache : public ::testing::Test {
 protected:
  GpuCache() { setenv("XDG_CACHE_HOME", folder_.path().c_str(), 1); }
  ~GpuCache() override { unsetenv("XDG_CACHE_HOME"); }

  const std::filesystem::path& folder() const { return folder_.path(); }

 private:
  TemporaryFolder folder_;
};

TEST_F(GpuCache, ForgetsADamagedEntry) {
  const std::string value("a\0\nb", 4);
  EXPECT_EQ(gpu::read_cache("kernels", "key"), std::nullopt);
  gpu::write_cache("kernels", "key", value);
  EXPECT_EQ(gpu::read_cache("kernels", "key"), value);
  const auto entry = *std::filesystem::directory_iterator(folder() / "lamina" / "kernels");
  std::filesystem::resize_file(entry, entry.file_size() - 1);
  EXPECT_EQ(gpu::read_cache("kernels", "key"), std::nullopt);
}

TEST(GpuDevice, IsListedOrSaysWhyNot) {
  if (list_devices()[1].name == "cuda") {
    EXPECT_THAT([] { open_backend({"cuda", "f8"}); }, fails_with("precision 'f8'"));
  } else {
    EXPECT_THAT([] { open_backend({"cuda"}); }, fails_with("cannot use device 'cuda': "));
  }
}

TEST(GpuStretches, EndWhereEnoughCanTravelMeanwhile) {
  using enum Location::Space;
  const TensorType port{DType::u8, {60}};
  Schedule schedule{{}, 0, {port, port, port, port}, {port, port}};
  for (const auto& [from, to] : {std::pair<Location, Location>{{input, 0}, {arena}},
                                 {{input, 1}, {arena}},
                                 {{arena}, {output, 1}},
                                 {{input, 2}, {output, 0}},
                                 {{input, 0}, {arena}},
                                 {{output, 0}, {arena}}}) {
    schedule.steps.push_back({"", nullptr, {from}, {to}});
  }
  const auto cut = [&](const std::vector<bool>& alone) {
    std::string text;
    for (const auto& [begin, end, inputs, outputs] :
         gpu::cut_into_stretches(schedule, alone, 100)) {
      text += fmt::format("{}-{} {} {}; ", begin, end, inputs, outputs);
    }
    return text;
  };
  EXPECT_EQ(cut(std::vector<bool>(6)), "0-3 [0, 1] [1]; 3-6 [2] [0]; ");
  EXPECT_EQ(cut({false, true, false, false, false, false}),
            "0-1 [0] []; 1-2 [1] []; 2-6 [2] [1, 0]; ");
}

#ifdef LAMINA_HAS_NVRTC
using CudaCompiler = GpuCache;

void expect_compiles(const gpu::Source& source, int capability = gpu::cuda::kHopper) {
  EXPECT_THAT(gpu::cuda::compile_to_binary(source, capability).substr(1, 3), "ELF");
}

// Only compiles.
struct CompilingDevice final : gpu::Device {
  DeviceInfo info() const override { return {}; }
  size_t cache_bytes() const override { return 0; }
  int units() const override { return 132; }
  gpu::Memory allocate(size_t) override { return {}; }
  gpu::Memory allocate_pinned(size_t) override { return {}; }
  std::unique_ptr<gpu::Queue> make_queue() override { return {}; }
  std::vector<gpu::Candidate> candidates(const gpu::Convolution&) override { return {}; }
  gpu::Launch compile(const gpu::Source& source) override {
    expect_compiles(source);
    return {};
  }
};

TEST_F(CudaCompiler, TakesEverySharedKernel) {
  for (uint32_t seed = 0; seed < 3; ++seed) {
    for (const auto draw :
         {&OpCases::pool, &OpCases::lrn, &OpCases::resize, &OpCases::unary, &OpCases::binary,
          &OpCases::affine, &OpCases::copy, &OpCases::pad, &OpCases::gather, &OpCases::reduce,
          &OpCases::softmax, &OpCases::layer_norm, &OpCases::matmul}) {
      const Task task = (OpCases(seed).*draw)().task;
      SCOPED_TRACE(describe(task));
      expect_compiles(gpu::generate(task, seed > 0));
    }
    expect_compiles(gpu::generate(ConvCases(seed).depthwise().task, true));
  }
  CompilingDevice device;
  for (uint32_t seed = 0; seed < 4; ++seed) {
    for (const auto draw :
         {&OpCases::window_gradient, &OpCases::normalization, &OpCases::dropout}) {
      gpu::assemble((OpCases(seed).*draw)().task, true, device);
    }
  }
  ConvCases cases(1);
  gpu::shared_weight_gradients({cases.weight_gradient(cases.conv()).task}, device).at(0).build();
  const View blocks = channels_last_view({DType::f16, {1, 16, 5, 5}}, 16);
  expect_compiles(gpu::generate_blocks(dense_view({DType::f32, {1, 3, 9, 9}}), blocks, {2, 2}, {},
                                       {1, 3, 2, 0}));
  expect_compiles(gpu::generate_noise(DType::bf16, 64, 1));
}

TEST_F(CudaCompiler, TakesTheConvolutionInEveryPrecision) {
  using enum gpu::Precision;
  for (const gpu::Precision precision : {f32, tf32, f16, bf16}) {
    for (const auto& [batch, capability] : {std::pair{1, 90}, {512, 90}, {8, 80}}) {
      const DType dtype = gpu::storage_type(precision);
      const Operand x{channels_last_view({dtype, {batch, 256, 7, 7}}, 256)};
      const Operand weights{channels_last_view({dtype, {256, 256, 3, 3}}, 256)};
      const gpu::Convolution convolution{{Conv{{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}},
                                          {x, weights, Operand{dense_view({dtype, {256}})}, x},
                                          {x.view}},
                                         true};
      const auto tiling =
          gpu::cuda::promising_tilings(convolution, precision, {capability, 132, 227 << 10}).at(0);
      if (precision == f32 && batch == 1) {
        const gpu::Winograd plan = gpu::Winograd::plan(convolution).value();
        expect_compiles(plan.transform_weights());
        expect_compiles(plan.transform_data());
        expect_compiles(plan.transform_sums());
      }
      SCOPED_TRACE(tiling.name());
      expect_compiles(gpu::cuda::generate_implicit_gemm(convolution, precision, tiling),
                      capability);
    }
  }
}
#else
TEST(CudaCompiler, TakesEveryKernel) { GTEST_SKIP() << "this build has no CUDA toolkit"; }
#endif

}  // namespace
}  // namespace lamina::testing
