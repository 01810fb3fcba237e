#include "formats/caffe/network.h"

#include "core/error.h"
#include "formats/caffe/lower.h"
#include "formats/caffe/prototxt.h"
#include "formats/caffe/sources.h"

namespace lamina::caffe {
namespace {

// The shape that a blob has when the net runs on its declared inputs.
Shape inner_shape(const Net& net, const std::string& name) {
  try {
    const Cut before = cut(net, {}, {name});
    check_supported(net, before);
    InputShapes shapes;
    for (const BlobId id : before.inputs) {
      shapes[net.blobs[id].name] = declared_shape(net.layers[net.blobs[id].writer], id);
    }
    const Graph graph = lower(net, before, {}, shapes).graph;
    return graph.shape(graph.outputs.front().value);
  } catch (const Error&) {
    // What is wrong with the layers before a cut is no concern of those after it.
    return Shape(4, kFreeDim);
  }
}

class CaffeNetwork final : public Network {
 public:
  CaffeNetwork(std::string_view prototxt, NetworkInfo origin, const OpenOptions& options)
      : info_(std::move(origin)),
        label_(info_.path.empty() ? "zoo:" + info_.name : info_.path.string()) {
    with_context(label_, [&] {
      net_ = parse_prototxt(prototxt);
      part_ = cut(net_, options.inputs, options.outputs);
      check_supported(net_, part_);
      for (const BlobId id : part_.inputs) declare_input(id);
    });
    if (!net_.name.empty()) info_.name = net_.name;
    if (options.weights) weights_ = read_caffemodel(*options.weights, net_);
  }

  const NetworkInfo& info() const override { return info_; }

  ImportedGraph build(const InputShapes& shapes) const override {
    return with_context(label_, [&] { return lower(net_, part_, weights_, shapes); });
  }

 private:
  void declare_input(BlobId id) {
    const Blob& blob = net_.blobs[id];
    const Layer& writer = net_.layers[blob.writer];
    const bool is_own = is_source(writer);
    info_.inputs.push_back({blob.name, DType::f32,
                            is_own ? declared_shape(writer, id) : inner_shape(net_, blob.name)});
    if (is_own && !is_label(writer, id) && !info_.transform) {
      info_.transform = declared_transform(writer);
    }
  }

  NetworkInfo info_;
  std::string label_;  // names the network in messages
  Net net_;
  Cut part_;
  TrainedWeights weights_;
};

}  // namespace

std::unique_ptr<Network> open(std::string_view prototxt, NetworkInfo origin,
                              const OpenOptions& options) {
  return std::make_unique<CaffeNetwork>(prototxt, std::move(origin), options);
}

}  // namespace lamina::caffe
