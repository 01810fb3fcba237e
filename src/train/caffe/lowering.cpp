#include "train/caffe/lowering.h"

#include "core/error.h"
#include "formats/caffe/lower.h"
#include "passes/gradient/parameters.h"
#include "train/caffe/filler.h"
#include "train/weights.h"

namespace lamina::train {
namespace {

using caffe::BlobId;
using caffe::training::Filler;

Filler constant(float value) {
  Filler filler;
  filler.set_value(value);
  return filler;
}

Filler filler_of(const caffe::Layer& layer, const caffe::training::Layer& given, int blob) {
  const std::string& type = layer.spec.type();
  const auto given_or = [](const auto& fillers, float value) {
    return fillers.has_filler() ? fillers.filler() : constant(value);
  };
  if (type == "BatchNorm") return constant(0);
  if (type == "Bias") return given.bias_param().filler();
  if (type == "PReLU") return given_or(given.prelu_param(), 0.25F);
  if (type == "Scale") {
    const bool is_bias = blob == 1 || layer.bottoms.size() == 2;
    return is_bias ? given.scale_param().bias_filler() : given_or(given.scale_param(), 1);
  }
  if (!given.has_convolution_param() && !given.has_inner_product_param()) {
    fail("it has no filler, so it needs trained weights");
  }
  const auto& fillers =
      type == "InnerProduct" ? given.inner_product_param() : given.convolution_param();
  return blob == 0 ? fillers.weight_filler() : fillers.bias_filler();
}

// All of the net, with each weighted top among the outputs.
caffe::Cut part_of(const Definition& definition) {
  const caffe::Net& net = definition.net();
  caffe::Cut part = caffe::cut(net, {}, {});
  for (BlobId id = 0; id < net.blobs.size(); ++id) {
    if (!net.blobs[id].readers.empty() && definition.loss_weight(id) != 0)
      part.outputs.push_back(id);
  }
  caffe::check_supported(net, part);
  return part;
}

// No layer is cut off, so the graph's layers have the numbers of the net's.
class Lowering {
 public:
  Lowering(const Definition& definition, std::optional<int64_t> batch)
      : definition_(definition),
        net_(definition.net()),
        part_(part_of(definition)),
        result_{{.feed = definition.open_feed(batch)}},
        graph_(result_.phase.graph),
        feed_(result_.phase.feed) {}

  LoweredPhase run(const FirstWeights& first) && {
    const auto stored =
        first.file ? caffe::read_caffemodel(*first.file, net_) : caffe::TrainedWeights{};
    const caffe::Layer& data = definition_.data_layer();
    InputShapes shapes{{data.spec.top(0), feed_.batch_shape()}};
    if (data.tops.size() > 1) shapes[data.spec.top(1)] = {feed_.batch};
    graph_ = caffe::lower(net_, part_, stored, shapes).graph;
    unfold_parameters(graph_);
    keep_measures();
    if (data.tops.size() > 1) limit_labels(data.tops[1]);

    const std::vector<bool> shared = share_weights(first.shared ? *first.shared : Graph(), graph_);
    const auto is_stored = [&](const Parameter::Blob& blob) {
      return stored.by_layer.contains(net_.layers[blob.layer].spec.name());
    };
    for (size_t index = 0; index < shared.size(); ++index) {
      const Parameter& parameter = graph_.parameters[index];
      result_.multipliers.push_back(multipliers_of(parameter));
      if (shared[index] || std::ranges::any_of(parameter.blobs, is_stored)) continue;
      weights_of(graph_, index) = filled(parameter, {first.filler_seed, Purpose::filler, index});
    }
    return std::move(result_);
  }

 private:
  // Outputs that are neither a loss nor a single number would be of no use.
  void keep_measures() {
    const std::vector<Port> outputs = std::exchange(graph_.outputs, {});
    for (size_t index = 0; index < part_.outputs.size(); ++index) {
      const float weight = definition_.loss_weight(part_.outputs[index]);
      if (weight == 0 && graph_.type(outputs[index].value).size() != 1) continue;
      graph_.outputs.push_back(outputs[index]);
      result_.loss_weights.push_back(weight);
    }
  }

  void limit_labels(BlobId labels) {
    for (const size_t reader : net_.blobs[labels].readers) {
      const caffe::Layer& loss = net_.layers[reader];
      if (loss.spec.type() != "SoftmaxWithLoss") continue;
      const size_t writer = net_.blobs[loss.bottoms[0]].writer;
      const size_t top = loss.bottoms[0] - net_.layers[writer].tops[0];
      feed_.labels = {element_count(graph_.layers[writer].outputs[top].shape) / feed_.batch};
      const auto& given = loss.spec.loss_param();
      if (given.has_ignore_label()) feed_.labels.ignored = given.ignore_label();
    }
  }

  // Any of the layers that share a blob may state them.
  Multipliers multipliers_of(const Parameter& parameter) const {
    caffe::training::Learning stated;
    for (const Parameter::Blob& blob : parameter.blobs) {
      const auto& params = definition_.training(net_.layers[blob.layer]).param();
      if (blob.index < params.size()) stated.MergeFrom(params[blob.index]);
    }
    return {stated.lr_mult(), stated.decay_mult()};
  }

  Tensor filled(const Parameter& parameter, Random random) {
    const Parameter::Blob blob = parameter.blobs.front();
    const caffe::Layer& owner = net_.layers[blob.layer];
    const Shape& shape = graph_.shape(parameter.value);
    return with_context(owner.describe(), [&] {
      const Filler filler = filler_of(owner, definition_.training(owner), blob.index);
      const bool is_stated = filler.has_type() || filler.has_value();
      if (blob.index == 0) result_.filled.push_back(owner.spec.name());
      if (shape.size() > 1 && !is_stated) result_.zeros.push_back(owner.spec.name());
      return fill(filler, shape, random);
    });
  }

  const Definition& definition_;
  const caffe::Net& net_;
  caffe::Cut part_;
  LoweredPhase result_;
  Graph& graph_;
  Feed& feed_;
};

}  // namespace

LoweredPhase lower_phase(const Definition& definition, std::optional<int64_t> batch,
                         const FirstWeights& first) {
  return Lowering(definition, batch).run(first);
}

}  // namespace lamina::train
