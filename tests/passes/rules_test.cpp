#include <numbers>

#include "passes/constants.h"
#include "passes/optimize.h"
#include "support/sketch.h"

namespace lamina::testing {
namespace {

using ::testing::ElementsAre;

// "Conv+residual+relu"
std::string summary(const Node& node) {
  std::string text(op_name(node.op));
  if (const auto* unary = std::get_if<Unary>(&node.op)) text = to_string(unary->function.kind);
  if (node.input(kResidual) != kAbsent && text != "Concat") text += "+residual";
  std::visit(
      [&](const auto& op) {
        if constexpr (requires { op.activation; }) {
          if (!op.activation.is_identity()) (text += "+") += to_string(op.activation.kind);
        }
      },
      node.op);
  return text;
}

class Rules : public ::testing::Test, public Sketch {
 protected:
  // The nodes that are left, once their results are checked against the original's.
  std::string optimized(const std::vector<ValueId>& outputs, bool fuse = true) {
    const Graph original = finish(outputs);
    result = original;
    optimize(result, fuse);
    verify(result);
    const std::vector<Tensor> inputs = random_inputs(original);
    expect_close(reference::evaluate(result, inputs), reference::evaluate(original, inputs), 2e-6);
    std::string text;
    for (const Node& node : result.nodes) text += (text.empty() ? "" : " ") + summary(node);
    return text;
  }
  Pair strides(size_t node) const { return std::get<Conv>(result.nodes[node].op).window.strides; }
  ValueId zero_pad(ValueId y) { return op(Pad{{0, 0, 1, 1}, {0, 0, 1, 1}}, {y}); }

  // Large weights that count the elements read from them.
  ValueId watched(const Shape& shape) {
    const Tensor values = random_tensor(shape, random(), 0.1F);
    return constant(Tensor::deferred(values.type(), [=, this](int64_t first, auto out) {
      bytes_read += out.size();
      values.read_bytes(first, out);
    }));
  }

  const ValueId x = input({2, 8, 6, 6});
  Graph result;
  size_t bytes_read = 0;
};

TEST_F(Rules, FoldConstantsAndDropDeadNodes) {
  relu(x);
  EXPECT_EQ(optimized({mul(x, relu(add(weights({6, 6}), weights({6}))))}, false), "Binary");
}

TEST_F(Rules, RemoveNoOps) {
  ValueId y = op(Cast{DType::f32}, {unary(x, Kind::identity)});
  y = op(Slice{1, 0, 8}, {concat({reshape(y, shape(x))})});
  y = op(Pad{{0, 0, 0, 0}, {0, 0, 0, 0}}, {pool(y, Pool::Kind::max, {})});
  EXPECT_EQ(optimized({mul(y, scalar(1))}), "");
  EXPECT_EQ(optimized({op(Slice{1, 7, 8, -1}, {x})}), "Slice");
}

TEST_F(Rules, MergeReshapesAndTransposes) {
  EXPECT_EQ(optimized({reshape(reshape(x, {16, 36}), {4, 144})}), "Reshape");
  EXPECT_EQ(optimized({transpose(transpose(x, {0, 2, 3, 1}), {1, 0, 2, 3})}), "Transpose");
  EXPECT_EQ(optimized({transpose(transpose(x, {0, 2, 3, 1}), {0, 3, 1, 2})}), "");
}

TEST_F(Rules, MatMulWithAConstantMatrixIsDense) {
  EXPECT_EQ(optimized({relu(add(matmul(x, 5), weights({5})))}), "Dense+relu");
  EXPECT_EQ(optimized({op(MatMul{}, {x, transpose(weights({5, 6}), {1, 0})})}, false), "Dense");
  EXPECT_THAT(result.nodes[0].layers, ::testing::SizeIs(1));
  EXPECT_EQ(optimized({op(MatMul{}, {x, x})}), "MatMul");
}

TEST_F(Rules, ChainsOfConstantsBecomeOneAffine) {
  const ValueId y = div(sub(scalar(2), mul(weights({8, 1, 1}), x)), scalar(3));
  EXPECT_EQ(optimized({relu(batch_norm(y))}), "Affine+relu");
  EXPECT_EQ(optimized({add(batch_norm(x), weights({6}))}), "Affine Affine");
}

TEST_F(Rules, AffinesStayApartWhereMergingLosesDigits) {
  EXPECT_EQ(optimized({mul(sub(x, scalar(1e4F)), scalar(0.3F))}), "Affine Affine");
  const ValueId tiny = mul(mul(relu(mul(x, scalar(1e30F))), scalar(1e-30F)), scalar(1e-30F));
  EXPECT_EQ(optimized({tiny}), "Affine+relu Affine Affine");
  EXPECT_EQ(optimized({div(x, scalar(49))}), "Binary");
}

TEST_F(Rules, ConvTakesNormResidualAndActivation) {
  const ValueId y = relu(add(batch_norm(batch_norm(conv(x, 8, 3))), x));
  EXPECT_EQ(optimized({y}), "Conv+residual+relu");
  EXPECT_THAT(result.nodes[0].layers, ElementsAre(0, 1, 2, 3, 4));
  EXPECT_EQ(optimized({y}, false), "Conv Affine Affine Binary relu");
}

TEST_F(Rules, ConvWaitsForAResidualThatComesLater) {
  const ValueId early = conv(x, 8, 3);
  EXPECT_EQ(optimized({add(early, relu(x))}), "relu Conv+residual");
}

TEST_F(Rules, AValueThatIsReadElsewhereIsNotFused) {
  const ValueId y = conv(x, 8, 3);
  EXPECT_EQ(optimized({y, relu(batch_norm(y))}), "Conv Affine+relu");
  EXPECT_EQ(optimized({add(y, y)}), "Conv Binary");
  EXPECT_EQ(optimized({batch_norm(relu(y))}), "Conv+relu Affine");
}

TEST_F(Rules, PoolAndBinaryTakeAnActivation) {
  EXPECT_EQ(optimized({relu(pool(relu(mul(x, x)), Pool::Kind::max, window(3)))}),
            "Binary+relu Pool+relu");
}

TEST_F(Rules, AProductAndASumShareOnePass) {
  const ValueId gate = input({2, 8, 1, 1});
  EXPECT_EQ(optimized({relu(add(input(shape(x)), mul(gate, x)))}), "Affine+relu");
  EXPECT_EQ(optimized({add(x, mul(gate, gate))}), "Binary Binary");
}

TEST_F(Rules, ANormAfterAConcatJoinsEachBranch) {
  EXPECT_EQ(optimized({relu(batch_norm(concat({conv(x, 3, 3), conv(x, 5)})))}),
            "Conv+relu Conv+relu Concat");
  EXPECT_EQ(optimized({relu(batch_norm(concat({x, conv(x, 5)})))}), "Conv Concat Affine+relu");
}

TEST_F(Rules, ConvNextBlockFusesThroughItsPermutes) {
  ValueId y = op(LayerNorm{3}, {transpose(conv(x, 8, 3, 1, 8), {0, 2, 3, 1})});
  y = unary(add(matmul(y, 16), weights({16})), Kind::gelu);
  y = transpose(add(matmul(y, 8), weights({8})), {0, 3, 1, 2});
  EXPECT_EQ(optimized({add(x, mul(weights({8, 1, 1}), y))}),
            "Conv Transpose LayerNorm Dense+gelu Transpose Dense+residual Transpose");
}

TEST_F(Rules, RecogniseGatedActivations) {
  const ValueId y = mul(x, x);  // a product itself, which must not be taken for part of the pattern
  const auto relu6 = [&] { return unary(add(y, scalar(3)), Kind::clip, 0, 6); };
  EXPECT_EQ(optimized({mul(unary(y, Kind::sigmoid), y)}), "Binary+silu");
  EXPECT_EQ(optimized({mul(y, unary(y, Kind::hard_sigmoid, 1.F / 6, 0.5F))}), "Binary+hard_swish");
  EXPECT_EQ(optimized({div(mul(y, relu6()), scalar(6))}), "Binary+hard_swish");
  EXPECT_EQ(optimized({mul(y, div(relu6(), scalar(6)))}), "Binary+hard_swish");
  EXPECT_EQ(optimized({div(relu6(), scalar(6))}), "Binary+hard_sigmoid");
  EXPECT_EQ(optimized({mul(x, unary(unary(x, Kind::softplus), Kind::tanh))}), "mish");
  EXPECT_EQ(optimized({mul(x, unary(x, Kind::hard_sigmoid, 0.2F, 0.5F))}), "hard_sigmoid Binary");
  EXPECT_EQ(optimized({mul(x, unary(y, Kind::sigmoid))}), "Binary+sigmoid Binary");
}

TEST_F(Rules, RecogniseGelu) {
  const ValueId gate =
      add(unary(div(x, scalar(std::numbers::sqrt2_v<float>)), Kind::erf), scalar(1));
  EXPECT_EQ(optimized({mul(mul(x, gate), scalar(0.5F))}), "gelu");
  EXPECT_THAT(result.nodes[0].layers, ElementsAre(1, 0, 2, 3, 4));
  EXPECT_EQ(optimized({mul(x, mul(scalar(0.5F), gate))}), "gelu");
  for (const ValueId cube : {op(Binary{Binary::Kind::power}, {x, scalar(3)}), mul(x, mul(x, x))}) {
    const ValueId inner = mul(scalar(0.7978846F), add(x, mul(scalar(0.044715F), cube)));
    EXPECT_EQ(optimized({mul(mul(x, scalar(0.5F)), add(scalar(1), unary(inner, Kind::tanh)))}),
              "gelu_tanh");
  }
}

TEST_F(Rules, RecogniseLayerNormWithItsScaleAndShift) {
  const auto mean = [&](ValueId y, int axis) {
    return op(Reduce{Reduce::Kind::mean, {axis}}, {y});
  };
  const auto normalised = [&](int variance_axis) {
    const ValueId variance = mean(unary(sub(x, mean(x, 1)), Kind::power, 2), variance_axis);
    return div(sub(x, mean(x, 1)), unary(add(variance, scalar(1e-3F)), Kind::sqrt));
  };
  EXPECT_EQ(optimized({add(mul(normalised(1), weights({8, 1, 1})), weights({8, 1, 1}))}),
            "LayerNorm");
  EXPECT_THAT(optimized({normalised(2)}), ::testing::Not(::testing::HasSubstr("LayerNorm")));
}

TEST_F(Rules, PreluWithOneSlopeIsLeaky) {
  EXPECT_EQ(optimized({op(Binary{Binary::Kind::prelu}, {x, weights({1, 1, 1})})}), "leaky_relu");
  EXPECT_EQ(optimized({op(Binary{Binary::Kind::prelu}, {x, weights({8, 1, 1})})}), "Binary");
}

TEST_F(Rules, ZeroPaddingJoinsConvAndCountedAverages) {
  EXPECT_EQ(optimized({conv(zero_pad(x), 4, 3)}), "Conv");
  EXPECT_THAT(result.nodes[0].layers, ElementsAre(1, 0));
  EXPECT_EQ(optimized({pool(zero_pad(x), Pool::Kind::average, {{3, 3}})}), "Pool");
  EXPECT_EQ(optimized({pool(zero_pad(x), Pool::Kind::average, window(3))}), "Pad Pool");
}

TEST(Padding, ZerosWinAMaximumOverNegativeValues) {
  Sketch net;
  const ValueId padded = net.op(Pad{{0, 0, 1, 1}, {0, 0, 1, 1}}, {net.input({1, 1, 2, 2})});
  const Graph graph = net.finish({net.pool(padded, Pool::Kind::max, {{2, 2}, {2, 2}})});
  const std::vector inputs{Tensor::of<float>({1, 1, 2, 2}, {-1, -1, -1, -1})};
  for (const bool fuse : {false, true}) {
    const Plan plan(graph, open_backend({}), {fuse});
    EXPECT_THAT(floats(plan.run(inputs)[0]), ElementsAre(0, 0, 0, 0));
  }
}

TEST_F(Rules, AnAverageOfTheWholeMapIsAReduction) {
  EXPECT_EQ(optimized({pool(x, Pool::Kind::average, {{6, 6}})}), "Reduce");
  EXPECT_EQ(optimized({pool(x, Pool::Kind::average, {{5, 5}, {2, 2}})}), "Pool");
}

TEST_F(Rules, SiblingsMergeAfterThePoolMovesBehind) {
  const ValueId a = relu(conv(x, 3));
  const ValueId b = conv(x, 5);
  const ValueId c = relu(conv(pool(x, Pool::Kind::average, window(3)), 2));
  EXPECT_EQ(optimized({a, b, c, conv(x, 4, 1, 2)}), "SplitConv Pool+relu Conv");
  EXPECT_THAT(result.nodes[0].layers, ElementsAre(0, 1, 2, 4, 5));
}

TEST_F(Rules, APoolStaysFirstWhereThatIsCheaper) {
  const ValueId wide = input({1, 64, 4, 4});
  EXPECT_EQ(optimized({conv(pool(wide, Pool::Kind::average, {{2, 2}, {2, 2}}), 32)}), "Pool Conv");
  EXPECT_EQ(optimized({conv(pool(x, Pool::Kind::max, window(3)), 2)}), "Pool Conv");
}

TEST_F(Rules, AStrideMovesUpToSkipUnreadPixels) {
  const ValueId y = relu(add(conv(relu(conv(x, 4, 3)), 8), x));
  const std::vector outputs{conv(y, 4, 1, 2), conv(y, 16, 1, 2)};
  EXPECT_EQ(optimized(outputs), "Conv+relu Slice Slice Conv+residual+relu SplitConv");
  EXPECT_EQ(strides(0), (Pair{2, 2}));
  EXPECT_EQ(strides(3), (Pair{1, 1}));
  EXPECT_EQ(optimized({outputs[0], y}), "Conv+relu Conv+residual+relu Conv");
  EXPECT_EQ(strides(0), (Pair{1, 1}));
}

TEST_F(Rules, AResidualKeepsAllItsPixels) {
  const ValueId first = conv(x, 8, 3);
  EXPECT_EQ(optimized({conv(add(conv(first, 8), first), 4, 1, 2)}),
            "Conv Slice Slice Conv+residual Conv");
  EXPECT_EQ(strides(0), (Pair{1, 1}));
}

TEST_F(Rules, LargeWeightsAreNotRead) {
  const ValueId wide = input({1, 256, 1, 1});
  const auto branch = [&] { return batch_norm(op(Conv{}, {wide, watched({160, 256, 1, 1})})); };
  const ValueId flat = reshape(concat({branch(), branch()}), {1, 320});
  const ValueId matrix = op(Slice{1, 0, 200}, {unary(watched({320, 256}), Kind::negate)});
  const ValueId y = mul(op(MatMul{}, {flat, matrix}), weights({200}));
  result = finish({y});
  optimize(result, true);
  EXPECT_EQ(bytes_read, 0);
  EXPECT_EQ(optimized({y}), "SplitConv Concat Reshape Dense");
}

TEST_F(Rules, DeferredWeightsCanBeReadInAnyPieces) {
  const Tensor matrix = random_tensor({300, 120}, random());
  transpose(constant(matrix), {1, 0});
  const Tensor turned = fold(graph(), graph().nodes.back()).value();
  std::vector<double> factors(120, 2);
  factors[1] = -1;
  const Tensor all = stack_rows({scale_rows(turned, factors), turned});
  for (const int64_t first : {0, 299, 35'900, 36'001, 71'300}) {
    std::vector<float> piece(700);
    all.read(first, std::span(piece));
    for (int64_t index = first; index < first + 700; ++index) {
      const int64_t row = index / 300;
      const float factor = row < 120 ? static_cast<float>(factors[row]) : 1;
      ASSERT_EQ(piece[index - first],
                factor * matrix.values<float>()[index % 300 * 120 + row % 120]);
    }
  }
}

}  // namespace
}  // namespace lamina::testing
