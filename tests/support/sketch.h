#pragma once

#include "backends/reference/evaluate.h"
#include "graph/builder.h"
#include "runtime/plan.h"
#include "support/testing.h"

namespace lamina::testing {

// Builds graphs in few words, with seeded weights. Each node is a source layer of its own.
class Sketch {
 public:
  using Kind = Activation::Kind;

  explicit Sketch(uint32_t seed = 1) : random_(seed) {}

  ValueId input(const Shape& shape) {
    return builder_.input("x" + std::to_string(graph().inputs.size()), {DType::f32, shape});
  }
  ValueId constant(Tensor tensor) { return builder_.constant(std::move(tensor)); }
  ValueId weights(const Shape& shape, float scale = 1) {
    return constant(random_tensor(shape, random_, scale));
  }
  ValueId scalar(float value) { return builder_.scalar(value); }

  ValueId op(Op op, std::vector<ValueId> inputs) {
    builder_.begin_layer("layer" + std::to_string(graph().layers.size()), std::string(op_name(op)));
    return builder_.add(std::move(op), std::move(inputs));
  }
  ValueId unary(ValueId x, Kind kind, float alpha = 0, float beta = 0) {
    return op(Unary{{kind, alpha, beta}}, {x});
  }
  ValueId relu(ValueId x) { return unary(x, Kind::relu); }
  ValueId add(ValueId a, ValueId b) { return op(Binary{Binary::Kind::add}, {a, b}); }
  ValueId sub(ValueId a, ValueId b) { return op(Binary{Binary::Kind::subtract}, {a, b}); }
  ValueId mul(ValueId a, ValueId b) { return op(Binary{Binary::Kind::multiply}, {a, b}); }
  ValueId div(ValueId a, ValueId b) { return op(Binary{Binary::Kind::divide}, {a, b}); }
  ValueId concat(std::vector<ValueId> parts, int axis = 1) {
    return op(Concat{axis}, std::move(parts));
  }
  ValueId reshape(ValueId x, Shape to) { return op(Reshape{std::move(to)}, {x}); }
  ValueId transpose(ValueId x, std::vector<int> order) {
    return op(Transpose{std::move(order)}, {x});
  }

  static Window window(int64_t size, int64_t stride = 1) {
    return {{size, size}, {stride, stride}, {1, 1}, {size / 2, size / 2}, {size / 2, size / 2}};
  }
  ValueId conv(ValueId x, int64_t channels, int64_t size = 1, int64_t stride = 1,
               int64_t groups = 1) {
    const int64_t depth = shape(x)[1] / groups;
    const float scale = 1 / std::sqrt(static_cast<float>(depth * size * size));
    return op(Conv{window(size, stride), groups},
              {x, weights({channels, depth, size, size}, scale), weights({channels})});
  }
  ValueId matmul(ValueId x, int64_t features) {
    const int64_t depth = shape(x).back();
    return op(MatMul{}, {x, weights({depth, features}, 1 / std::sqrt(static_cast<float>(depth)))});
  }
  ValueId pool(ValueId x, Pool::Kind kind, const Window& over) { return op(Pool{kind, over}, {x}); }
  ValueId batch_norm(ValueId x) {
    const Shape channels{shape(x)[1], 1, 1};
    return op(Affine{}, {x, weights(channels), weights(channels)});
  }

  Shape shape(ValueId id) const { return builder_.shape(id); }
  const Graph& graph() const { return builder_.graph(); }
  Graph finish(const std::vector<ValueId>& outputs) const {
    GraphBuilder builder = builder_;
    for (const ValueId id : outputs) {
      builder.output("y" + std::to_string(builder.graph().outputs.size()), id);
    }
    return std::move(builder).finish();
  }

 protected:
  std::mt19937& random() { return random_; }

 private:
  std::mt19937 random_;
  GraphBuilder builder_;
};

inline std::vector<Tensor> random_inputs(const Graph& graph, uint32_t seed = 1) {
  std::mt19937 random(seed);
  std::vector<Tensor> inputs;
  inputs.reserve(graph.inputs.size());
  for (const Port& port : graph.inputs) {
    inputs.push_back(random_tensor(graph.shape(port.value), random));
  }
  return inputs;
}

inline void expect_close(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected,
                         double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t index = 0; index < actual.size(); ++index) {
    EXPECT_LE(relative_error(actual[index], expected[index]), tolerance) << "output " << index;
  }
}

}  // namespace lamina::testing
