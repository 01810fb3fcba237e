// The reduced-multiplication forms on badly scaled data. Every algorithm that the planner could
// choose, on any CPU, must keep each image within the tolerance.

#include "backends/cpu/choosing_backend.h"

namespace lamina::testing {
namespace {

using cpu::ConvChoice;

constexpr double kTolerance = 1e-4;

struct Layer {
  int64_t channels;
  int64_t filters;
  int64_t size;
  Window window;
  int64_t groups = 1;
};

const std::array kLayers{
    Layer{96, 32, 5, {}},
    Layer{1000, 32, 2, {}},
    Layer{48, 32, 14, {.kernel = {3, 3}, .pad_begin = {1, 1}, .pad_end = {1, 1}}},
    Layer{24, 32, 10, {.kernel = {5, 5}, .pad_begin = {2, 2}, .pad_end = {2, 2}}},
    Layer{48, 32, 12, {.kernel = {1, 7}, .pad_begin = {0, 3}, .pad_end = {0, 3}}},
    Layer{3, 32, 24, {.kernel = {7, 7}, .strides = {2, 2}, .pad_begin = {3, 3}, .pad_end = {3, 3}}},
    Layer{64, 64, 6, {.kernel = {3, 3}}, 2},
};

// Multiplies each element by factor(its index on `axis`).
template <class Factor>
void scale(Tensor& tensor, int axis, const Factor& factor) {
  const int64_t inner = dense_view(tensor.type()).strides[axis];
  const std::span<float> values = tensor.mutable_values<float>();
  for (int64_t i = 0; i < tensor.size(); ++i) values[i] *= factor(i / inner % tensor.shape()[axis]);
}

// A factor from 1 to 1e6, scattered over the indices.
float spread(int64_t index) { return std::pow(10.0F, static_cast<float>(index * 5 % 7)); }

std::span<const float> image(const Tensor& tensor, int64_t index) {
  const int64_t size = tensor.size() / tensor.shape()[0];
  return tensor.values<float>().subspan(index * size, size);
}

class ConvAccuracy : public OnEachInstructionSet {
 protected:
  using Distort = std::function<void(Tensor& x, Tensor& weights)>;
  using Check = std::function<void(const Tensor& actual, const Tensor& expected)>;

  static void each_image_is_close(const Tensor& actual, const Tensor& expected) {
    for (int64_t index = 0; index < actual.shape()[0]; ++index) {
      EXPECT_LT(relative_error(image(actual, index), image(expected, index)), kTolerance)
          << "image " << index;
    }
  }

  // Tries the direct algorithms, and the Winograd ones with the largest tiles.
  void check(const Distort& distort, const Check& verify = each_image_is_close, float bias = 0) {
    for (const Layer& layer : kLayers) {
      Tensor x = random_tensor({3, layer.channels, layer.size, layer.size}, random_);
      for (float& value : x.mutable_values<float>()) value = std::max(value, 0.0F);
      const auto [height, width] = layer.window.kernel;
      Tensor weights = random_tensor({layer.filters, layer.channels / layer.groups, height, width},
                                     random_, 0.05F);
      distort(x, weights);
      TaskCase test(Conv{layer.window, layer.groups});
      test.input(x, channels_last_view(x.type(), layer.channels)).constant(weights);
      test.constant(Tensor::of({layer.filters}, std::vector(layer.filters, bias)));
      test.output(channels_last_view(test.output_types()[0], layer.filters));
      const Tensor expected = test.expected()[0];
      for (const int sign : {1, -1}) {
        backend_.choose = [&](const std::vector<ConvChoice>& choices) {
          return *std::max_element(choices.begin(), choices.end(), [&](auto& a, auto& b) {
            return std::pair(sign * a.tile[0] * a.tile[1], a.product) <
                   std::pair(sign * b.tile[0] * b.tile[1], b.product);
          });
        };
        const TaskResult result = run_task(backend_, test);
        SCOPED_TRACE(result.kernel.name + " with " + to_string(weights.shape()));
        verify(result.outputs[0], expected);
      }
    }
  }

  std::mt19937 random_{7};
  ChoosingBackend backend_{2};
};

TEST_P(ConvAccuracy, ImagesOfVeryDifferentScaleInOneBatch) {
  for (const float extreme : {1e6F, 1e25F}) {
    check([&](Tensor& x, Tensor&) {
      scale(x, 0, [&](int64_t n) { return std::array{1 / extreme, extreme, 1.0F}[n]; });
    });
  }
}

TEST_P(ConvAccuracy, WeightsOfAnyScale) {
  for (const float factor : {1e-20F, 1e20F}) {
    check([&](Tensor&, Tensor& weights) { scale(weights, 0, [&](int64_t) { return factor; }); });
  }
}

TEST_P(ConvAccuracy, ChannelsOfVeryDifferentScale) {
  check([](Tensor& x, Tensor&) { scale(x, 1, spread); });
  check([](Tensor&, Tensor& weights) { scale(weights, 1, spread); });
  check([](Tensor& x, Tensor& weights) {
    scale(x, 1, [&](int64_t channel) { return spread(channel % weights.shape()[1]); });
    scale(weights, 1, [](int64_t channel) { return 1 / spread(channel); });
  });
}

TEST_P(ConvAccuracy, AQuietFilterIsAsAccurateAsALoudOne) {
  check([](Tensor&, Tensor& weights) { scale(weights, 0, spread); },
        [](const Tensor& actual, const Tensor& expected) {
          const Shape planes{actual.shape()[0] * actual.shape()[1], actual.shape()[2],
                             actual.shape()[3]};
          each_image_is_close(actual.reshaped(planes), expected.reshaped(planes));
        });
}

// One filter alone is live, and it ignores the loud channels, so only a plain sum can get it right.
TEST_P(ConvAccuracy, LoudChannelsThatMeetOnlyZeroWeights) {
  for (const int64_t period : {2, 12, 1000}) {
    check([&](Tensor& x, Tensor& weights) {
      const int64_t channels = weights.shape()[1];
      scale(x, 1, [&](int64_t channel) { return channel % channels % period == 1 ? 1e6F : 1; });
      const int64_t taps = weights.shape()[2] * weights.shape()[3];
      for (int64_t i = 0; i < channels * taps; ++i) {
        if (i / taps % period == 1) weights.mutable_values<float>()[i] = 0;
      }
      scale(weights, 0, [](int64_t filter) { return filter == 0 ? 1 : 1e-9F; });
    });
  }
}

TEST_P(ConvAccuracy, OneDeadFilterDoesNotUpsetTheBalanceOfChannels) {
  for (const float ratio : {1e2F, 1e4F, 1e6F}) {
    check([&](Tensor& x, Tensor& weights) {
      const Tensor before = Tensor::of(weights.shape(), floats(weights));
      const int64_t channels = weights.shape()[1];
      const auto loudness = [&](int64_t channel) {
        return channel % channels * 12 < channels ? ratio : 1;
      };
      scale(x, 1, loudness);
      scale(weights, 1, [&](int64_t channel) { return 1 / loudness(channel); });
      for (int64_t i = 0; i < weights.size() / weights.shape()[0]; ++i) {
        weights.mutable_values<float>()[i] = before.values<float>()[i] * 1e-12F;
      }
    });
  }
}

TEST_P(ConvAccuracy, AlmostEmptyImages) {
  for (const int64_t channels : {3, 8}) {
    check([&](Tensor& x, Tensor&) {
      scale(x, 1, [&](int64_t channel) { return channel < channels ? 1.0F : 0; });
      for (const int axis : {2, 3})
        scale(x, axis, [](int64_t cell) { return cell == 1 ? 1.0F : 0; });
    });
  }
}

TEST_P(ConvAccuracy, PositiveWeightsAndAnOffset) {
  check([](Tensor& x, Tensor&) {
    for (float& value : x.mutable_values<float>()) value += 1000;
  });
  check([](Tensor&, Tensor& weights) {
    for (float& value : weights.mutable_values<float>()) value = std::abs(value);
  });
}

TEST_P(ConvAccuracy, ANanOrInfinityStaysInItsImage) {
  for (const float bad : {NAN, INFINITY}) {
    check([&](Tensor& x, Tensor&) { x.mutable_values<float>()[x.size() / 3] = bad; },
          [](const Tensor& actual, const Tensor& expected) {
            EXPECT_LT(relative_error(image(actual, 0), image(expected, 0)), kTolerance);
            EXPECT_FALSE(std::isfinite(image(actual, 1)[0]));
            EXPECT_LT(relative_error(image(actual, 2), image(expected, 2)), kTolerance);
          });
  }
}

TEST_P(ConvAccuracy, AnImageOfZerosGivesExactlyTheBias) {
  check([](Tensor& x, Tensor&) { scale(x, 0, [](int64_t n) { return n == 1 ? 0.0F : 1e6F; }); },
        [](const Tensor& actual, const Tensor&) {
          const std::span<const float> values = image(actual, 1);
          EXPECT_EQ(std::count(values.begin(), values.end(), 1e-9F), std::ssize(values));
        },
        1e-9F);
}

INSTANTIATE_TEST_SUITE_P(Cpu, ConvAccuracy, ::testing::ValuesIn(cpu::instruction_sets()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace lamina::testing
