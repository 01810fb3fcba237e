#include "passes/layout/order.h"
#include "passes/layout/program.h"
#include "passes/optimize.h"
#include "support/sketch.h"

namespace lamina::testing {
namespace {

class Layout : public ::testing::Test, public Sketch {
 protected:
  // The steps with nothing fused, once the plan's results are checked.
  std::string steps(const std::vector<ValueId>& outputs) {
    Graph whole = finish(outputs);
    const std::vector<Tensor> inputs = random_inputs(whole);
    expect_close(Plan(whole, open_backend({"reference"}), {fuse}).run(inputs),
                 reference::evaluate(whole, inputs), 1e-6);
    optimize(whole, fuse);
    program = lay_out(whole);
    std::string text;
    for (const ProgramStep& step : program.steps) {
      (text += text.empty() ? "" : " ") += op_name(step.task.op);
    }
    return text;
  }
  ValueId mean(ValueId y) { return op(Reduce{Reduce::Kind::mean, {2, 3}}, {y}); }
  BufferId written(size_t step) const { return program.steps[step].outputs[0].buffer; }

  const ValueId picture = input({2, 3, 4, 5});
  const ValueId x = conv(picture, 8);
  bool fuse = false;
  Program program;
};

TEST(Reshaped, IsAViewOnlyWhereStridesAllow) {
  const View view = channels_last_view({DType::f32, {2, 6, 4, 5}}, 10);
  EXPECT_EQ(reshaped(view, {2, 2, 3, 20})->strides, (Strides{200, 3, 1, 10}));
  EXPECT_FALSE(reshaped(view, {2, 120}));
  EXPECT_FALSE(reshaped(view, {12, 4, 5}));
}

TEST_F(Layout, ConvReadsAPlanarPictureAndWritesAnOutputWhereItCan) {
  EXPECT_EQ(steps({x}), "Conv Copy");
  EXPECT_EQ(steps({reshape(transpose(x, {0, 2, 3, 1}), {2, 160})}), "Conv");
  EXPECT_EQ(steps({relu(x)}), "Conv Unary");
}

TEST_F(Layout, ReadersShareOneCopy) {
  const ValueId wide = input({1, 8, 4, 4});
  const ValueId first = conv(wide, 8, 3);
  EXPECT_EQ(steps({mean(add(first, pool(wide, Pool::Kind::max, window(3))))}),
            "Copy Conv Pool Binary Reduce");
}

TEST_F(Layout, BranchesWriteIntoNestedConcats) {
  const ValueId inner = concat({conv(x, 2), relu(conv(x, 3))});
  EXPECT_EQ(steps({mean(concat({x, inner}))}), "Conv Conv Conv Unary Reduce");
  EXPECT_EQ(written(0), written(3));
}

TEST_F(Layout, GrowingConcatsShareOneBuffer) {
  std::vector<ValueId> features{x};
  for (int layer = 0; layer < 3; ++layer) features.push_back(conv(relu(concat(features)), 2, 3));
  EXPECT_EQ(steps({mean(concat(features))}), "Conv Unary Conv Unary Conv Unary Conv Reduce");
  EXPECT_EQ(written(0), written(6));
}

TEST_F(Layout, OnlyPartsThatCannotBePlacedAreCopied) {
  EXPECT_EQ(steps({mean(concat({x, x}))}), "Conv Copy Reduce");
  EXPECT_EQ(steps({mean(concat({picture, x, op(Slice{1, 0, 0}, {x})}))}), "Conv Copy Reduce");
}

TEST_F(Layout, AChannelShuffleAndSplitCostOnePass) {
  const ValueId groups = transpose(reshape(x, {2, 2, 4, 4, 5}), {0, 2, 1, 3, 4});
  const ValueId y = reshape(groups, shape(x));
  const auto half = [&](int64_t start) { return conv(op(Slice{1, start, 4}, {y}), 4, 3, 1, 4); };
  EXPECT_EQ(steps({mean(concat({half(0), half(4)}))}), "Conv Copy Conv Conv Reduce");
}

TEST_F(Layout, PermutesAndSqueezeExciteCostNoPass) {
  const ValueId y = transpose(matmul(transpose(x, {0, 2, 3, 1}), 8), {0, 3, 1, 2});
  const ValueId gate = reshape(matmul(reshape(mean(y), {2, 8}), 8), {2, 8, 1, 1});
  EXPECT_EQ(steps({mean(conv(mul(gate, y), 4))}), "Conv Dense Reduce Dense Binary Conv Reduce");
}

TEST_F(Layout, OddOutputs) {
  const ValueId y = relu(picture);
  EXPECT_EQ(steps({picture, weights({3})}), "Copy Copy");
  EXPECT_EQ(steps({y, y}), "Unary Copy");
  EXPECT_EQ(steps({y, unary(y, Kind::exp)}), "Unary Unary");
  EXPECT_EQ(steps({op(Slice{3, 4, 3, -2}, {picture})}), "Copy");
  EXPECT_EQ(steps({relu(op(Slice{0, 0, 0}, {picture}))}), "");
}

TEST_F(Layout, AnEmptyInputCanGiveAFullOutput) {
  EXPECT_EQ(steps({op(Pad{{1}, {1}, Pad::Mode::constant, 3}, {input({0})})}), "Pad");
}

TEST_F(Layout, ConstantDataIsCopiedToMemory) {
  EXPECT_EQ(steps({mean(op(Conv{}, {weights({1, 8, 2, 2}), input({3, 8, 1, 1})}))}),
            "Copy Conv Reduce");
}

TEST_F(Layout, AStepOverwritesAnInputOnlyIfItDiesThere) {
  fuse = true;
  const ValueId y = add(conv(relu(conv(x, 4, 3)), 8), x);
  steps({mean(y)});
  EXPECT_EQ(written(2), written(0));
  steps({mean(y), mean(x)});
  EXPECT_NE(written(2), written(0));
  steps({mean(add(conv(x, 8, 3), x))});  // the residual is also the data
  EXPECT_NE(written(1), written(0));
}

}  // namespace
}  // namespace lamina::testing
