#include "passes/constants.h"

#include "backends/reference/evaluate.h"
#include "core/error.h"
#include "passes/is_op.h"
#include "passes/quantized.h"

namespace lamina {
namespace {

using Inputs = std::vector<std::optional<Tensor>>;

// A deferred float32 tensor whose reader is `fill(first, std::span<float>)`.
template <class Fill>
Tensor deferred_floats(Shape shape, Fill fill) {
  return Tensor::deferred(
      {DType::f32, std::move(shape)},
      [fill = std::move(fill)](int64_t first, std::span<std::byte> out) {
        fill(first, std::span(reinterpret_cast<float*>(out.data()), out.size() / sizeof(float)));
      });
}

Tensor transpose_matrix(const Tensor& matrix) {
  const int64_t rows = matrix.shape()[0];
  const int64_t columns = matrix.shape()[1];
  return deferred_floats({columns, rows}, [=](int64_t first, std::span<float> out) {
    const int64_t first_column = first / rows;
    std::vector<float> piece((first + std::ssize(out) - 1) / rows - first_column + 1);
    for (int64_t row = 0; row < rows; ++row) {
      matrix.read(row * columns + first_column, std::span(piece));
      for (int64_t column = 0; column < std::ssize(piece); ++column) {
        const int64_t place = (first_column + column) * rows + row - first;
        if (place >= 0 && place < std::ssize(out)) out[place] = piece[column];
      }
    }
  });
}

Tensor map_elements(const Op& op, const Tensor& input, const TensorType& type) {
  return Tensor::deferred(type, [=](int64_t first, std::span<std::byte> out) {
    const auto count = static_cast<int64_t>(out.size() / size_of(type.dtype));
    Tensor piece = Tensor::uninitialized({input.dtype(), {count}});
    input.read_bytes(first, {piece.mutable_data(), piece.byte_size()});
    reference::evaluate(op, {piece})[0].read_bytes(0, out);
  });
}

// For an op that cannot stream: evaluates it whole on the first read, and keeps the result.
Tensor evaluate_later(const Op& op, const Inputs& inputs, const TensorType& type,
                      const std::string& context) {
  const Tensor whole = Tensor::deferred(type, [=](int64_t first, std::span<std::byte> out) {
    with_context(context, [&] { reference::evaluate(op, inputs)[0].read_bytes(first, out); });
  });
  return Tensor::deferred(type, [whole](int64_t first, std::span<std::byte> out) {
    std::copy_n(whole.data() + first * size_of(whole.dtype()), out.size(), out.begin());
  });
}

// Whether the node is cheap enough to evaluate while planning.
bool is_small(const Graph& graph, const Node& node) {
  constexpr int64_t kMaxElements = 1 << 15;
  constexpr int64_t kMaxFlops = 1 << 20;
  const auto is_large = [&](ValueId id) {
    return id != kAbsent && graph.type(id).size() > kMaxElements;
  };
  return !is_large(node.output()) &&
         std::none_of(node.inputs.begin(), node.inputs.end(), is_large) &&
         flops(node.op, graph.operands(node)) <= kMaxFlops;
}

}  // namespace

std::optional<Tensor> fold(const Graph& graph, const Node& node) {
  if (node.outputs.size() != 1) return std::nullopt;
  const TensorType& type = graph.type(node.output());
  if (type.size() == 0) return Tensor::zeros(type);
  Inputs inputs;
  for (const ValueId id : node.inputs) {
    if (id != kAbsent && graph.constant(id) == nullptr) return std::nullopt;
    inputs.push_back(id == kAbsent ? std::nullopt : graph.values[id].constant);
  }
  if (is_op<Dequantize>(&node) && restores_weights(node.op, graph.type(node.inputs[0])))
    return std::nullopt;
  if (is_op<Reshape>(&node)) return inputs[0]->reshaped(type.shape);
  if (is_small(graph, node)) {
    return with_context(graph.describe(node),
                        [&] { return reference::evaluate(node.op, inputs)[0]; });
  }
  if (is_op<Unary, Cast>(&node)) return map_elements(node.op, *inputs[0], type);
  const auto* transpose = op_of<Transpose>(&node);
  if (transpose != nullptr && transpose->order == std::vector{1, 0} && type.dtype == DType::f32) {
    return transpose_matrix(*inputs[0]);
  }
  return evaluate_later(node.op, inputs, type, graph.describe(node));
}

void fold_constants(Graph& graph) {
  // Deferred readers call one another, so the rest of a longer chain is left to the run.
  constexpr int kMaxDepth = 64;
  std::vector<int> depths(graph.values.size());
  std::vector<Node> kept;
  for (Node& node : graph.nodes) {
    int& depth = depths[node.output()];
    for (const ValueId id : node.inputs) {
      if (id != kAbsent) depth = std::max(depth, depths[id]);
    }
    if (!is_small(graph, node)) ++depth;
    std::optional<Tensor> tensor = depth <= kMaxDepth ? fold(graph, node) : std::nullopt;
    if (tensor) {
      graph.values[node.output()].constant = std::move(tensor);
    } else {
      kept.push_back(std::move(node));
    }
  }
  graph.nodes = std::move(kept);
}

void fold_stored_weights(Graph& graph) {
  std::erase_if(graph.nodes, [&](const Node& node) {
    const Tensor* stored = graph.constant(node.input(0));
    const Tensor* scales = graph.constant(node.input(1));
    if (!is_op<Dequantize>(&node) || stored == nullptr ||
        (scales == nullptr && node.input(1) != kAbsent))
      return false;
    const TensorType& type = graph.type(node.output());
    Tensor weights = map_elements(node.op, *stored, type);
    if (scales != nullptr) {
      const bool by_row = scales->shape().size() == type.shape.size() && !type.shape.empty() &&
                          scales->shape()[0] == scales->size();
      weights = by_row ? scale_rows(weights, read_doubles(*scales))
                       : evaluate_later(node.op, {*stored, *scales}, type, graph.describe(node));
    }
    graph.values[node.output()].constant = std::move(weights);
    return true;
  });
  fold_constants(graph);
}

Tensor scale_rows(const Tensor& weights, std::vector<double> factors) {
  const int64_t row_size = weights.size() / std::ssize(factors);
  return deferred_floats(weights.shape(), [weights, row_size, factors = std::move(factors)](
                                              int64_t first, std::span<float> out) {
    weights.read(first, out);
    for (int64_t done = 0; done < std::ssize(out);) {
      const int64_t row = (first + done) / row_size;
      const int64_t end = std::min((row + 1) * row_size - first, std::ssize(out));
      const double factor = factors[row];
      for (; done < end; ++done) out[done] = static_cast<float>(out[done] * factor);
    }
  });
}

Tensor stack_rows(std::vector<Tensor> parts) {
  Shape shape = parts.front().shape();
  shape[0] = 0;
  for (const Tensor& part : parts) shape[0] += part.shape()[0];
  return deferred_floats(shape, [parts = std::move(parts)](int64_t first, std::span<float> out) {
    for (const Tensor& part : parts) {
      const int64_t count = std::min(part.size() - first, std::ssize(out));
      if (count > 0) {
        part.read(first, out.first(count));
        out = out.subspan(count);
      }
      first = std::max<int64_t>(first - part.size(), 0);
    }
  });
}

std::vector<double> read_doubles(const Tensor& tensor) {
  std::vector<float> values(tensor.size());
  tensor.read(0, std::span(values));
  return {values.begin(), values.end()};
}

Tensor float_tensor(Shape shape, const std::vector<double>& values) {
  return Tensor::of(std::move(shape), std::vector<float>(values.begin(), values.end()));
}

}  // namespace lamina
