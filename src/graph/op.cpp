#include "graph/op.h"

#include "core/error.h"

namespace lamina {

std::string_view op_name(const Op& op) {
  return std::visit([](const auto& known) { return known.kName; }, op);
}

std::vector<TensorType> infer(const Op& op, const Operands& inputs) {
  constexpr int kMaxRank = 8;
  std::vector<TensorType> types = std::visit(
      [&](const auto& known) { return std::vector<TensorType>{known.infer(inputs)}; }, op);
  for (const TensorType& type : types) {
    if (type.rank() > kMaxRank) {
      fail("the result has {} dimensions, and the limit is {}", type.rank(), kMaxRank);
    }
    element_count(type.shape);
  }
  return types;
}

int64_t flops(const Op& op, const Operands& inputs) {
  int64_t total = 0;
  for (const TensorType& output : infer(op, inputs)) {
    std::visit(
        [&](const auto& known) {
          if constexpr (requires { known.flops(inputs, output); }) {
            total += known.flops(inputs, output);
          }
        },
        op);
  }
  return total;
}

}  // namespace lamina
