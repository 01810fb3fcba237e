// Softmax, and the layers that score a prediction against labels.
#include <cmath>
#include <cstring>

#include "formats/caffe/layers/rules.h"

namespace lamina::caffe {
namespace {

using enum Binary::Kind;
using Limits = std::numeric_limits<float>;

Tensor class_numbers(int64_t classes) {
  return Tensor::deferred({DType::f32, {classes, 1}}, [](int64_t first, std::span<std::byte> out) {
    for (size_t index = 0; index < out.size() / sizeof(float); ++index) {
      const auto number = static_cast<float>(first + index);
      std::memcpy(out.data() + index * sizeof(float), &number, sizeof(float));
    }
  });
}

// Sees scores as [outer, classes, inner], and the second bottom as one label for each prediction.
// Labels are compared, never used as indices, so one that names no class is simply a miss.
class Predictions {
 public:
  Predictions(const Context& layer, ValueId scores, int axis)
      : layer_(layer),
        shape_{layer.count(0, axis), layer.shape()[axis], layer.count(axis + 1, layer.rank())},
        scores_(layer.graph.reshape(scores, shape_)) {
    const int64_t given = element_count(layer.graph.shape(layer.bottoms[1]));
    if (given != count()) {
      fail("there are {} labels for {} predictions; --batch sets both", given, count());
    }
    labels_ = layer.apply({Activation::Kind::floor},
                          layer.graph.reshape(layer.bottoms[1], {shape_[0], 1, shape_[2]}));
  }

  int64_t count() const { return shape_[0] * shape_[2]; }
  ValueId scores() const { return scores_; }

  ValueId score_of_label() const {
    GraphBuilder& graph = layer_.graph;
    const ValueId chosen = layer_.combine(equal, labels_, graph.constant(class_numbers(shape_[1])));
    const ValueId masked = graph.add(Select{}, {chosen, scores_, graph.scalar(Limits::lowest())});
    return graph.add(Reduce{Reduce::Kind::max, {1}}, {masked});
  }

  // Adds up one value for each prediction, leaving out those with the settings' ignore_label.
  template <class Settings>
  ValueId sum(ValueId values, const Settings& given) const {
    GraphBuilder& graph = layer_.graph;
    if (given.has_ignore_label()) {
      const ValueId ignored = graph.scalar(static_cast<float>(given.ignore_label()));
      values =
          graph.add(Select{}, {layer_.combine(equal, labels_, ignored), graph.scalar(0), values});
    }
    return graph.reshape(graph.add(Reduce{Reduce::Kind::sum, {0, 1, 2}}, {values}), {});
  }

  // The mean over the predictions that `sum` counts, or 0 if there is none.
  template <class Settings>
  ValueId mean(ValueId values, const Settings& given) const {
    GraphBuilder& graph = layer_.graph;
    const ValueId total = sum(values, given);
    if (!given.has_ignore_label()) return layer_.scaled(total, 1 / static_cast<float>(count()));
    const ValueId counted = sum(graph.scalar(1), given);
    return layer_.combine(divide, total, layer_.combine(maximum, counted, graph.scalar(1)));
  }

 private:
  const Context& layer_;
  Shape shape_;
  ValueId scores_;
  ValueId labels_ = kAbsent;
};

Tops softmax(const Context& layer) {
  return {layer.graph.add(Softmax{layer.axis(layer.spec.softmax_param().axis())}, {layer.x()})};
}

schema::Loss::Normalization normalization(const schema::Loss& given) {
  return given.has_normalization() || given.normalize() ? given.normalization()
                                                        : schema::Loss::BATCH_SIZE;
}

Tops softmax_with_loss(const Context& layer) {
  const schema::Loss& given = layer.spec.loss_param();
  const int axis = layer.axis(layer.spec.softmax_param().axis());
  const Predictions predictions(layer, layer.graph.add(Softmax{axis, true}, {layer.x()}), axis);
  ValueId losses = layer.scaled(predictions.score_of_label(), -1);
  // Caffe caps the loss but not its gradient, so training goes without the cap.
  if (layer.spec.phase() == schema::TEST) {
    losses = layer.apply({Activation::Kind::clip, 0, -std::log(Limits::min())}, losses);
  }
  const auto sum_divided_by = [&](int64_t divisor) {
    return layer.scaled(predictions.sum(losses, given), 1 / static_cast<float>(divisor));
  };
  Tops tops;
  switch (normalization(given)) {
    case schema::Loss::VALID: tops = {predictions.mean(losses, given)}; break;
    case schema::Loss::FULL: tops = {sum_divided_by(predictions.count())}; break;
    case schema::Loss::BATCH_SIZE: tops = {sum_divided_by(layer.count(0, axis))}; break;
    case schema::Loss::NONE: tops = {sum_divided_by(1)}; break;
  }
  if (layer.spec.top_size() > 1) tops.push_back(softmax(layer).front());
  return tops;
}

// Half the squared distance, for each item of the batch.
Tops euclidean_loss(const Context& layer) {
  const Shape other = layer.graph.shape(layer.bottoms[1]);
  const Shape all{layer.count(0, layer.rank())};
  if (layer.rank() == 0 || element_count(other) != all[0]) {
    fail("the bottoms have shapes {} and {}, expected batches of as many values",
         to_string(layer.shape()), to_string(other));
  }
  const ValueId error = layer.combine(subtract, layer.graph.reshape(layer.x(), all),
                                      layer.graph.reshape(layer.bottoms[1], all));
  const ValueId sum =
      layer.graph.add(Reduce{Reduce::Kind::sum, {0}}, {layer.combine(multiply, error, error)});
  return {layer.scaled(layer.graph.reshape(sum, {}), 0.5F / static_cast<float>(layer.shape()[0]))};
}

// A prediction is right if all but top_k classes score less than its label, so a tie counts
// against.
Tops accuracy(const Context& layer) {
  const schema::Accuracy& given = layer.spec.accuracy_param();
  const int axis = layer.axis(given.axis());
  const int64_t classes = layer.shape()[axis];
  if (given.top_k() > classes)
    fail("top_k is {}, but there are {} classes", given.top_k(), classes);
  const Predictions predictions(layer, layer.x(), axis);
  const ValueId beaten =
      layer.graph.add(Reduce{Reduce::Kind::sum, {1}},
                      {layer.is_less(predictions.scores(), predictions.score_of_label())});
  const ValueId too_few = layer.graph.scalar(static_cast<float>(classes - given.top_k() - 1));
  return {predictions.mean(layer.is_less(too_few, beaten), given)};
}

}  // namespace

std::span<const Rule> scoring_rules() {
  static constexpr auto kRules = std::to_array<Rule>({
      {"Accuracy", accuracy, 2, 2},
      {"EuclideanLoss", euclidean_loss, 2, 2},
      {"Softmax", softmax},
      {"SoftmaxWithLoss", softmax_with_loss, 2, 2},
  });
  return kRules;
}

}  // namespace lamina::caffe
