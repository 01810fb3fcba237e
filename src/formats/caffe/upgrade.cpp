#include "formats/caffe/upgrade.h"

#include <array>

#include "core/error.h"

namespace lamina::caffe {
namespace {

// Indexed by schema::V1Layer::Type.
constexpr std::array<const char*, schema::V1Layer::Type_ARRAYSIZE> kV1Types{
    // clang-format off
    "", "Accuracy", "BNLL", "Concat", "Convolution", "Data", "Dropout", "EuclideanLoss", "Flatten",
    "HDF5Data", "HDF5Output", "Im2col", "ImageData", "InfogainLoss", "InnerProduct", "LRN",
    "MultinomialLogisticLoss", "Pooling", "ReLU", "Sigmoid", "Softmax", "SoftmaxWithLoss", "Split",
    "TanH", "WindowData", "Eltwise", "Power", "SigmoidCrossEntropyLoss", "HingeLoss", "MemoryData",
    "ArgMax", "Threshold", "DummyData", "Slice", "MVN", "AbsVal", "Silence", "ContrastiveLoss",
    "Exp", "Deconvolution"
    // clang-format on
};

schema::Layer upgraded(const schema::V1Layer& old) {
  if (old.has_layer()) {
    fail(
        "the V0 syntax, layers {{ layer {{ }} }}, is not supported: convert the file with Caffe's "
        "upgrade_net_proto_text");
  }
  schema::Layer spec;
  if (!spec.ParseFromString(old.SerializeAsString())) fail("cannot upgrade layer '{}'", old.name());
  spec.set_type(kV1Types.at(old.type()));
  for (int index = 0; index < old.param_size(); ++index) {
    schema::Sharing& sharing = *spec.add_param();
    sharing.set_name(old.param(index));
    if (index < old.blob_share_mode_size()) sharing.set_share_mode(old.blob_share_mode(index));
  }
  return spec;
}

}  // namespace

std::vector<Layer> upgraded_layers(const schema::Net& file) {
  if (!file.layer().empty() && !file.layers().empty()) {
    fail("the file mixes 'layer' with the older 'layers', expected one of them");
  }
  std::vector<Layer> layers;
  for (const schema::Layer& spec : file.layer()) layers.push_back({spec});
  for (const schema::V1Layer& old : file.layers()) layers.push_back({upgraded(old)});
  for (Layer& layer : layers) {
    layer.position = static_cast<int>(&layer - layers.data());
    // Caffe gives such a loss a top without a name. An output needs one.
    if (layer.spec.type().ends_with("Loss") && layer.spec.top().empty()) {
      layer.spec.add_top(layer.spec.name());
    }
  }
  return layers;
}

Layer upgraded_inputs(const schema::Net& file) {
  Layer layer;
  layer.spec.set_name("input");
  layer.spec.set_type("Input");
  *layer.spec.mutable_top() = file.input();
  auto& shapes = *layer.spec.mutable_input_param()->mutable_shape();
  shapes = file.input_shape();
  if (file.input_dim().empty()) return layer;
  if (!shapes.empty()) fail("the file has both input_shape and input_dim, expected one of them");
  if (file.input_dim_size() != 4 * file.input_size()) {
    fail("there are {} input_dim values, expected {}: four for each input", file.input_dim_size(),
         4 * file.input_size());
  }
  for (int index = 0; index < file.input_dim_size(); ++index) {
    if (index % 4 == 0) shapes.Add();
    shapes[index / 4].add_dim(file.input_dim(index));
  }
  return layer;
}

}  // namespace lamina::caffe
