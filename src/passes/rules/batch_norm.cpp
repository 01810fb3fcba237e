#include <cmath>

#include "passes/constants.h"
#include "passes/rules/lowering.h"

namespace lamina {
namespace {

using Constants = std::vector<std::optional<Tensor>>;

double element_or(const Constants& operands, size_t input, int64_t index, double absent) {
  return operands[input] ? operands[input]->values<float>()[index] : absent;
}

// Defers `formula(scale, shift)` for each channel, which together normalise, scale and shift it.
template <class Formula>
Tensor map_channels(const Constants& operands, double epsilon, Shape shape, Formula formula) {
  return Tensor::deferred(
      {DType::f32, std::move(shape)}, [=](int64_t first, std::span<std::byte> out) {
        const double count = element_or(operands, BatchNorm::kCount, 0, 1);
        const double share = count == 0 ? 0 : 1 / count;
        for (size_t place = 0; place < out.size() / sizeof(float); ++place) {
          const auto at = [&](size_t input, double absent = 0) {
            return element_or(operands, input, first + static_cast<int64_t>(place), absent);
          };
          const double scale = at(BatchNorm::kScale, 1) /
                               std::sqrt(at(BatchNorm::kRunningVariance) * share + epsilon);
          const double shift = at(BatchNorm::kShift) - at(BatchNorm::kRunningMean) * share * scale;
          reinterpret_cast<float*>(out.data())[place] = static_cast<float>(formula(scale, shift));
        }
      });
}

// Whether the operand has one value for each channel of `data`.
bool is_per_channel(const Shape& operand, const Shape& data) {
  const size_t trailing = data.size() - 1;
  return operand.size() >= trailing && operand.end()[-trailing] == data[1] &&
         element_count(operand) == data[1];
}

// The mean and variance that a BatchNorm uses.
std::vector<ValueId> moments_of(Rewriter& rewriter, const Node& node) {
  const auto add = [&](Op op, std::vector<ValueId> inputs) {
    return rewriter.add(std::move(op), std::move(inputs), node.layers);
  };
  if (std::get<BatchNorm>(node.op).by_batch) {
    return rewriter.writer(add(Moments{}, {node.inputs[kData]}))->outputs;
  }
  std::vector moments{node.inputs[BatchNorm::kRunningMean],
                      node.inputs[BatchNorm::kRunningVariance]};
  const ValueId count = node.input(BatchNorm::kCount);
  if (count == kAbsent) return moments;
  const ValueId zero = rewriter.add_constant(Tensor::zeros({DType::f32, {}}));
  const ValueId is_empty = add(Binary{Binary::Kind::equal}, {count, zero});
  for (ValueId& sum : moments) {
    sum = add(Select{}, {is_empty, zero, add(Binary{Binary::Kind::divide}, {sum, count})});
  }
  return moments;
}

}  // namespace

ValueId batch_norm_to_affine(Rewriter& rewriter, const Node& node) {
  const auto* norm = op_of<BatchNorm>(&node);
  if (norm == nullptr || norm->by_batch) return kAbsent;
  Constants operands(BatchNorm::kCount + 1);
  for (size_t index = 1; index < node.inputs.size(); ++index) {
    if (node.inputs[index] == kAbsent) continue;
    if (rewriter.constant(node.inputs[index]) == nullptr) return kAbsent;
    operands[index] = *rewriter.constant(node.inputs[index]);
  }
  const Shape data = rewriter.shape(node.output());
  Shape shape(data.size(), 1);
  shape[1] = data[1];
  const auto constant = [&](auto formula) {
    return rewriter.add_constant(map_channels(operands, norm->epsilon, shape, formula));
  };
  return rewriter.add(Affine{},
                      {node.inputs[kData], constant([](double scale, double) { return scale; }),
                       constant([](double, double shift) { return shift; })},
                      node.layers);
}

ValueId affine_into_batch_norm(Rewriter& rewriter, const Node& node) {
  const Node* norm = rewriter.sole_producer(node.inputs[0]);
  if (!is_op<Affine>(&node) || !op_of<Affine>(&node)->activation.is_identity() ||
      !is_op<BatchNorm>(norm) || norm->inputs[BatchNorm::kScale] != kAbsent ||
      norm->inputs[BatchNorm::kShift] != kAbsent) {
    return kAbsent;
  }
  const Shape data = rewriter.shape(node.output());
  if (!is_per_channel(rewriter.shape(node.inputs[1]), data) ||
      !is_per_channel(rewriter.shape(node.inputs[2]), data)) {
    return kAbsent;
  }
  std::vector<ValueId> inputs = norm->inputs;
  for (const size_t index : {BatchNorm::kScale, BatchNorm::kShift}) {
    inputs[index] = rewriter.add(Reshape{{data[1]}}, {node.inputs[index]}, norm->layers);
  }
  return rewriter.add(norm->op, inputs, norm->layers);
}

ValueId batch_norm_to_normalize(Rewriter& rewriter, const Node& node) {
  const auto* norm = op_of<BatchNorm>(&node);
  if (norm == nullptr) return kAbsent;
  const int64_t channels = rewriter.shape(node.output())[1];
  const auto given_or = [&](size_t index, double value) {
    if (node.inputs[index] != kAbsent) return node.inputs[index];
    const ValueId one = rewriter.add_constant(float_tensor({}, {value}));
    return rewriter.add(Broadcast{{channels}}, {one}, node.layers);
  };
  const std::vector<ValueId> moments = moments_of(rewriter, node);
  return rewriter.add(Normalize{norm->epsilon},
                      {node.inputs[kData], given_or(BatchNorm::kScale, 1),
                       given_or(BatchNorm::kShift, 0), kAbsent, moments[0], moments[1]},
                      node.layers);
}

ValueId residual_into_normalize(Rewriter& rewriter, const Node& node) {
  const auto* sum = op_of<Binary>(&node);
  if (sum == nullptr || sum->kind != Binary::Kind::add ||
      rewriter.shape(node.inputs[0]) != rewriter.shape(node.inputs[1])) {
    return kAbsent;
  }
  // The later of two has its input in the cache.
  const int later = rewriter.birth(node.inputs[1]) > rewriter.birth(node.inputs[0]) ? 1 : 0;
  for (const int side : {later, 1 - later}) {
    const Node* producer = rewriter.sole_producer(node.inputs[side]);
    const auto* norm = op_of<Normalize>(producer);
    if (norm == nullptr || !norm->activation.is_identity() ||
        producer->inputs[kResidual] != kAbsent) {
      continue;
    }
    std::vector<ValueId> inputs = producer->inputs;
    inputs[kResidual] = node.inputs[1 - side];
    return rewriter.add(Normalize{norm->epsilon, sum->activation}, inputs, producer->layers);
  }
  return kAbsent;
}

}  // namespace lamina
