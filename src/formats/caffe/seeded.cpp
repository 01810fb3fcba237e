#include "formats/caffe/seeded.h"

#include <cstring>

namespace lamina::caffe {
namespace {

// Uniform in [-1, 1), by the SplitMix64 generator.
float uniform(uint64_t seed, uint64_t index) {
  uint64_t bits = seed + index * 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
  return static_cast<float>(static_cast<int32_t>(bits >> 32U)) * 0x1p-31F;
}

bool is_rectifier(const std::string& type) {
  return type == "ReLU" || type == "ReLU6" || type == "PReLU";
}

bool keeps_scale(const std::string& type) {
  return type == "BatchNorm" || type == "Scale" || type == "Bias" || type == "Dropout";
}

// Whether the layer adds a branch to a blob that is also read elsewhere.
bool is_residual_sum(const Net& net, const Layer& layer) {
  return layer.spec.type() == "Eltwise" && std::ranges::any_of(layer.bottoms, [&](BlobId id) {
           return net.blobs[id].readers.size() > 1;
         });
}

}  // namespace

Tensor seeded_tensor(const Shape& shape, Spread spread, uint64_t seed) {
  return Tensor::deferred({DType::f32, shape}, [=](int64_t first, std::span<std::byte> out) {
    for (size_t index = 0; index < out.size() / sizeof(float); ++index) {
      const float value = spread.centre + spread.radius * uniform(seed, first + index);
      std::memcpy(out.data() + index * sizeof(float), &value, sizeof(float));
    }
  });
}

// A rectifier halves the mean square, so the layer before it doubles it. Each of n residual
// branches adds 1/n, so that all together multiply it by less than e, however deep the net.
std::vector<float> seeding_gains(const Net& net) {
  std::vector<bool> residual;
  residual.reserve(net.layers.size());
  for (const Layer& layer : net.layers) residual.push_back(is_residual_sum(net, layer));
  const auto branches = static_cast<float>(std::count(residual.begin(), residual.end(), true));

  std::vector<float> gains(net.layers.size(), 1);
  for (size_t index = gains.size(); index-- > 0;) {
    const std::vector<BlobId>& tops = net.layers[index].tops;
    if (tops.size() != 1 || net.blobs[tops[0]].readers.size() != 1) continue;
    const size_t next = net.blobs[tops[0]].readers[0];
    if (is_rectifier(net.layers[next].spec.type())) gains[index] = 2;
    if (keeps_scale(net.layers[next].spec.type())) gains[index] = gains[next];
    if (residual[next]) gains[index] = 1 / branches;
  }
  return gains;
}

}  // namespace lamina::caffe
