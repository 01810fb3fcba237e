#include "formats/dataflow/folding_builder.h"

#include <mutex>

#include "backends/reference/evaluate.h"
#include "core/error.h"
#include "passes/quantized.h"

namespace lamina::dataflow {
namespace {

using Tensors = std::vector<std::optional<Tensor>>;

constexpr int64_t kMaxEagerWork = 4096;  // in elements or operations
// These bound the stack, memory and time of one read. Anything larger stays a node.
constexpr int kMaxDeferredOps = 128;
constexpr int64_t kMaxDeferredWork = int64_t{1} << 27;

void check_rank(const Shape& shape) {
  constexpr size_t kMaxRank = 32;
  if (shape.size() > kMaxRank)
    fail("it has {} dimensions, expected at most {}", shape.size(), kMaxRank);
}

// A copy of `count` elements, so that a deferred source does not come to hold its own.
Tensor piece_of(const Tensor& source, int64_t first, int64_t count) {
  Tensor piece = Tensor::uninitialized({source.dtype(), {count}});
  source.read_bytes(first, {piece.mutable_data(), piece.byte_size()});
  return piece;
}

Tensor streamed_cast(const Tensor& source, DType to) {
  return Tensor::deferred({to, source.shape()}, [=](int64_t first, std::span<std::byte> out) {
    const auto count = static_cast<int64_t>(out.size() / size_of(to));
    reference::evaluate(Cast{to}, {piece_of(source, first, count)})[0].read_bytes(0, out);
  });
}

// [taps, in, out] becomes [out, in, taps]: TensorFlow's filters, or with one tap any matrix.
Tensor outputs_first(const Tensor& source, const TensorType& type) {
  constexpr int64_t kBand = 16;  // of input channels, so that whole cache lines are written
  const int64_t outputs = type.shape[0];
  const int64_t inputs = type.shape[1];
  const int64_t taps = type.size() / (outputs * inputs);
  Tensor result = Tensor::uninitialized(type);
  float* to = result.mutable_values<float>().data();
  std::vector<float> band(taps * std::min(kBand, inputs) * outputs);
  for (int64_t first = 0; first < inputs; first += kBand) {
    const int64_t pitch = std::min(kBand, inputs - first) * outputs;
    for (int64_t tap = 0; tap < taps; ++tap) {
      source.read((tap * inputs + first) * outputs, std::span(band).subspan(tap * pitch, pitch));
    }
    for (int64_t output = 0; output < outputs; ++output) {
      float* out = to + (output * inputs + first) * taps;
      for (int64_t cell = output; cell < pitch; cell += outputs) {
        for (int64_t tap = 0; tap < taps; ++tap) *out++ = band[tap * pitch + cell];
      }
    }
  }
  return result;
}

Tensor whole_result(const Op& op, Tensors operands, const TensorType& type) {
  const auto* transpose = std::get_if<Transpose>(&op);
  if (transpose != nullptr && type.dtype == DType::f32 &&
      (transpose->order == std::vector{1, 0} || transpose->order == std::vector{3, 2, 0, 1})) {
    return outputs_first(operands[0].value(), type);
  }
  for (std::optional<Tensor>& operand : operands) {
    if (operand) operand = piece_of(*operand, 0, operand->size()).reshaped(operand->shape());
  }
  return reference::evaluate(op, operands)[0];
}

// A reader that takes pieces will come back, so the result is kept until all of it has been read.
Tensor deferred_result(const Op& op, const Tensors& operands, const TensorType& type) {
  if (std::holds_alternative<Cast>(op)) return streamed_cast(operands[0].value(), type.dtype);
  struct Kept {
    std::mutex mutex;
    Tensor result;
    size_t unread_bytes = 0;
  };
  return Tensor::deferred(
      type, [=, kept = std::make_shared<Kept>()](int64_t first, std::span<std::byte> out) {
        const std::lock_guard lock(kept->mutex);
        if (kept->unread_bytes == 0) {
          kept->result = whole_result(op, operands, type);
          kept->unread_bytes = type.byte_size();
        }
        kept->result.read_bytes(first, out);
        kept->unread_bytes -= std::min(kept->unread_bytes, out.size());
        if (kept->unread_bytes == 0) kept->result = {};
      });
}

}  // namespace

void FoldingBuilder::begin_layer(SourceLayer layer) { waiting_layer_ = std::move(layer); }

SourceLayer& FoldingBuilder::enter_layer() {
  if (waiting_layer_) {
    builder_.begin_layer({}, {});
    builder_.layer() = std::move(*waiting_layer_);
    waiting_layer_.reset();
  }
  return builder_.layer();
}

void FoldingBuilder::end_layer(const std::vector<std::pair<std::string, ValueId>>& outputs) {
  for (const auto& [name, value] : outputs) {
    check_rank(graph().shape(value));
    if (graph().constant(value) != nullptr) continue;
    enter_layer().outputs.push_back({name, graph().type(value).dtype, graph().shape(value)});
  }
}

ValueId FoldingBuilder::input(const TensorInfo& info) {
  check_rank(info.shape);
  return builder_.input(info.name, {info.dtype, info.shape});
}

ValueId FoldingBuilder::weights(const std::string& name, Tensor tensor) {
  const bool is_quantised = tensor.dtype() == DType::u8 || tensor.dtype() == DType::i8;
  const bool counts = (is_floating(tensor.dtype()) || is_quantised) && !tensor.shape().empty();
  const Origin origin{.uncounted_parameters = counts ? tensor.size() : 0};
  const ValueId id = counts && tensor.dtype() == DType::f32
                         ? builder_.parameter(name, std::move(tensor))
                         : constant(std::move(tensor));
  origins_[id] = origin;
  return id;
}

ValueId FoldingBuilder::add(Op op, std::vector<ValueId> inputs) {
  int64_t parameters = 0;
  for (const ValueId id : inputs) parameters += std::exchange(origins_[id].uncounted_parameters, 0);
  if (graph().constant(inputs[0]) != nullptr && restores_weights(op, graph().type(inputs[0]))) {
    parameters = graph().type(inputs[0]).size();
  } else if (const std::optional<ValueId> folded = fold(op, inputs)) {
    origins_[*folded].uncounted_parameters = parameters;
    return *folded;
  }
  enter_layer().parameters += parameters;
  return builder_.add(std::move(op), std::move(inputs));
}

std::optional<ValueId> FoldingBuilder::fold(const Op& op, const std::vector<ValueId>& inputs) {
  Tensors operands;
  int deferred_ops = 0;
  int64_t largest = 0;
  for (const ValueId id : inputs) {
    operands.emplace_back();
    if (id == kAbsent) continue;
    deferred_ops += origins_[id].deferred_ops;
    if (graph().constant(id) == nullptr || deferred_ops >= kMaxDeferredOps) return std::nullopt;
    operands.back() = *graph().constant(id);
    largest = std::max(largest, operands.back()->size());
  }
  const Operands types = graph().operands({op, inputs});
  const std::vector<TensorType> outputs = infer(op, types);
  if (outputs.size() > 1) return std::nullopt;
  const TensorType& type = outputs.front();
  const int64_t work = std::max({largest, type.size(), flops(op, types)});
  ValueId id = kAbsent;
  if (std::holds_alternative<Reshape>(op)) {
    id = builder_.folded(op, inputs, operands[0].value().reshaped(type.shape));
  } else if (deferred_ops == 0 && work <= kMaxEagerWork) {
    id = builder_.folded(op, inputs, reference::evaluate(op, operands)[0]);
  } else if (work <= kMaxDeferredWork) {
    id = builder_.folded(op, inputs, deferred_result(op, operands, type));
    ++deferred_ops;
  } else {
    return std::nullopt;
  }
  origins_[id].deferred_ops = deferred_ops;
  return id;
}

}  // namespace lamina::dataflow
