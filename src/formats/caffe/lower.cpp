#include "formats/caffe/lower.h"

#include "formats/caffe/layers/rules.h"
#include "formats/caffe/sources.h"
#include "formats/unsupported.h"

namespace lamina::caffe {
namespace {

void check_bottom_count(size_t count, size_t least, size_t most) {
  if (count < least) fail("it has {} bottoms, expected at least {}", count, least);
  if (count > most) fail("it has {} bottoms, expected at most {}", count, most);
}

class Lowering {
 public:
  Lowering(const Net& net, const Cut& part, const TrainedWeights& weights)
      : net_(net),
        part_(part),
        parameters_(weights),
        gains_(seeding_gains(net)),
        values_(net.blobs.size(), kAbsent) {}

  ImportedGraph run(const InputShapes& shapes) && {
    for (const BlobId id : part_.inputs) add_input(id, shapes.at(net_.blobs[id].name));
    for (const size_t index : part_.layers) {
      with_context(net_.layers[index].describe(), [&] { add_layer(index); });
    }
    for (const BlobId id : part_.outputs) graph_.output(net_.blobs[id].name, values_[id]);
    const int64_t bytes = data_bytes();
    return {std::move(graph_).finish(), std::move(seeded_layers_), bytes};
  }

 private:
  void add_input(BlobId id, const Shape& shape) {
    constexpr size_t kMaxRank = 8;
    const Blob& blob = net_.blobs[id];
    with_context(fmt::format("input '{}'", blob.name), [&] {
      if (shape.size() > kMaxRank)
        fail("it has {} axes, and the limit is {}", shape.size(), kMaxRank);
      if (element_count(shape) == 0) fail("shape {} has no elements", to_string(shape));
    });
    values_[id] = graph_.input(blob.name, {DType::f32, shape});
    if (!is_source(net_.layers[blob.writer])) {
      graph_.begin_layer(blob.name, "Input");
      graph_.layer().outputs.push_back({blob.name, DType::f32, shape});
    }
  }

  void add_layer(size_t index) {
    const Layer& layer = net_.layers[index];
    graph_.begin_layer(layer.spec.name(), layer.spec.type());
    graph_.layer().inputs.assign(layer.spec.bottom().begin(), layer.spec.bottom().end());
    const Tops tops = is_source(layer) ? source_tops(layer) : computed_tops(layer, gains_[index]);
    if (tops.size() != layer.tops.size()) {
      fail("it has {} tops, expected {}", layer.tops.size(), tops.size());
    }
    for (size_t top = 0; top < tops.size(); ++top) {
      const BlobId id = layer.tops[top];
      if (values_[id] == kAbsent) values_[id] = tops[top];
      graph_.layer().outputs.push_back({net_.blobs[id].name, DType::f32, graph_.shape(tops[top])});
    }
  }

  // A top that no output depends on is not an input, but Caffe counts it, so it gets a stand-in.
  Tops source_tops(const Layer& layer) {
    check_bottom_count(layer.bottoms.size(), 0, 0);
    Tops tops;
    for (const BlobId id : layer.tops) {
      tops.push_back(values_[id]);
      if (values_[id] != kAbsent) continue;
      Shape shape = declared_shape(layer, id);
      std::ranges::replace(shape, kFreeDim, 1);
      if (is_label(layer, id) && !graph_.shape(tops[0]).empty())
        shape[0] = graph_.shape(tops[0])[0];
      tops.back() = graph_.constant(seeded_tensor(shape, {}, 0));
    }
    return tops;
  }

  Tops computed_tops(const Layer& layer, float gain) {
    const Rule& rule = rules().at(layer.spec.type());
    check_bottom_count(layer.bottoms.size(), rule.min_bottoms, rule.max_bottoms);
    Context context{layer.spec, {}, graph_, parameters_, gain};
    for (const BlobId id : layer.bottoms) context.bottoms.push_back(values_[id]);
    Tops tops = rule.lower(context);
    const Parameters::Usage usage = parameters_.finish(layer.spec);
    graph_.layer().parameters = usage.new_values;
    if (usage.seeded) seeded_layers_.push_back(layer.spec.name());
    return tops;
  }

  // Caffe counts every top, in place or not. A blob with several uses also gets a Split layer with
  // a top for each, and a loss weight is a use.
  int64_t data_bytes() const {
    std::vector<int64_t> uses(net_.blobs.size());
    for (const size_t index : part_.layers) {
      const Layer& layer = net_.layers[index];
      for (const BlobId id : layer.bottoms) ++uses[id];
      for (int top = 0; top < std::min(layer.spec.top_size(), layer.spec.loss_weight_size());
           ++top) {
        if (layer.spec.loss_weight(top) != 0) ++uses[layer.tops[top]];
      }
    }
    int64_t total = 0;
    for (BlobId id = 0; id < uses.size(); ++id) {
      if (values_[id] == kAbsent) continue;
      const int64_t copies = uses[id] > 1 ? 1 + uses[id] : 1;
      int64_t bytes = 0;
      if (__builtin_mul_overflow(copies, graph_.graph().type(values_[id]).byte_size(), &bytes) ||
          __builtin_add_overflow(total, bytes, &total)) {
        fail("the blobs up to '{}' are too large for any memory", net_.blobs[id].name);
      }
    }
    return total;
  }

  const Net& net_;
  const Cut& part_;
  GraphBuilder graph_;
  Parameters parameters_;
  std::vector<float> gains_;
  std::vector<ValueId> values_;  // by BlobId
  std::vector<std::string> seeded_layers_;
};

}  // namespace

void check_supported(const Net& net, const Cut& part) {
  std::vector<LayerOutline> layers;
  for (const size_t index : part.layers) {
    const schema::Layer& spec = net.layers[index].spec;
    if (spec.type().empty()) fail("layer '{}' has no type", spec.name());
    layers.push_back({spec.name(),
                      spec.type(),
                      {spec.bottom().begin(), spec.bottom().end()},
                      {spec.top().begin(), spec.top().end()},
                      is_source(net.layers[index]) || rules().contains(spec.type())});
  }
  std::vector<std::string> inputs;
  inputs.reserve(part.inputs.size());
  for (const BlobId id : part.inputs) inputs.push_back(net.blobs[id].name);
  refuse_unsupported(layers, inputs);
  for (const size_t index : part.layers) {
    const Layer& layer = net.layers[index];
    if (!layer.unknown_field.empty()) fail("{}: {}", layer.describe(), layer.unknown_field);
  }
}

ImportedGraph lower(const Net& net, const Cut& part, const TrainedWeights& weights,
                    const InputShapes& shapes) {
  return Lowering(net, part, weights).run(shapes);
}

}  // namespace lamina::caffe
