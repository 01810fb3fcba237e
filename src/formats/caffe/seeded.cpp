#include "formats/caffe/seeded.h"

namespace lamina::caffe {
namespace {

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
