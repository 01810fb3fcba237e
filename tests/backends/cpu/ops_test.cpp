#include <cfloat>

#include "backends/cpu/choosing_backend.h"
#include "support/op_cases.h"

namespace lamina::testing {
namespace {

using Function = Activation::Kind;

class CpuOps : public OnEachInstructionSet {
 protected:
  void check(const TaskCase& test, double tolerance, double floor) {
    SCOPED_TRACE(describe(test.task));
    const TaskResult result = run_task(*backends_[runs_++ % backends_.size()], test);
    const Tensor expected = test.expected()[0];
    const bool compares =
        std::holds_alternative<Binary>(test.task.op) && expected.dtype() == DType::boolean;
    EXPECT_EQ(result.kernel.name == "reference", compares);
    EXPECT_TRUE(agrees(result.outputs[0], expected, compares ? 0 : tolerance, floor));
  }

  void check_random(TaskCase (OpCases::*draw)(), double tolerance = 0, double floor = 1) {
    constexpr uint32_t kCases = 120;
    for (uint32_t seed = 0; seed < kCases && !HasFailure(); ++seed) {
      SCOPED_TRACE("seed " + std::to_string(seed));
      check((OpCases(seed).*draw)(), tolerance, floor);
    }
  }

  Tensor random(const Shape& shape) { return random_tensor(shape, random_); }

 private:
  std::mt19937 random_{1};
  std::array<std::shared_ptr<Backend>, 3> backends_{
      cpu::open({.threads = 1}), cpu::open({.threads = 2}), cpu::open({.threads = 3})};
  size_t runs_ = 0;
};

TaskCase channels_last(const Op& op, const Tensor& x) {
  TaskCase test(op);
  test.input(x, channels_last_view(x.type(), x.shape()[1]));
  return test.output(channels_last_view(test.output_types()[0], x.shape()[1]));
}

TaskCase dense(const Op& op, const std::vector<Tensor>& inputs) {
  TaskCase test(op);
  for (const Tensor& input : inputs) test.input(input);
  return test.output(dense_view(test.output_types()[0]));
}

TEST_P(CpuOps, Pool) { check_random(&OpCases::pool, 1e-6); }
TEST_P(CpuOps, Lrn) { check_random(&OpCases::lrn, 1e-6, FLT_MIN); }
TEST_P(CpuOps, Resize) { check_random(&OpCases::resize, 1e-6); }
TEST_P(CpuOps, Unary) { check_random(&OpCases::unary, 1e-6); }
TEST_P(CpuOps, Binary) { check_random(&OpCases::binary, 1e-6); }
TEST_P(CpuOps, Affine) { check_random(&OpCases::affine, 1e-6); }
TEST_P(CpuOps, Copy) { check_random(&OpCases::copy); }
TEST_P(CpuOps, Pad) { check_random(&OpCases::pad); }
TEST_P(CpuOps, Gather) { check_random(&OpCases::gather); }
// A product's error grows with the root of its length, whatever the order.
TEST_P(CpuOps, Reduce) { check_random(&OpCases::reduce, 1e-4, FLT_MIN); }
TEST_P(CpuOps, Softmax) { check_random(&OpCases::softmax, 1e-6); }
TEST_P(CpuOps, LayerNorm) { check_random(&OpCases::layer_norm, 1e-5); }
// The floor is the size of a typical sum of the greatest depth.
TEST_P(CpuOps, MatMul) { check_random(&OpCases::matmul, 2e-6, 25); }

TEST_P(CpuOps, TransposesPicturesAndShufflesChannels) {
  for (const int64_t channels : {2, 3, 4, 5, 48}) {
    const Tensor x = random({2, channels, 33, 35});
    const View planar = dense_view(x.type());
    const View woven = channels_last_view(x.type(), channels);
    check(TaskCase(Copy{}).input(x, planar).output(woven), 0, 0);
    check(TaskCase(Copy{}).input(x, woven).output(planar), 0, 0);
    const Tensor groups = random({50, 58, channels});
    check(TaskCase(Copy{})
              .input(groups, {groups.type(), {58 * channels, 1, 58}})
              .output(dense_view(groups.type())),
          0, 0);
  }
}

TEST_P(CpuOps, ActivatesOverTheWholeRange) {
  std::vector<float> values{0, NAN, INFINITY, -INFINITY, 0.5, 1.5, 2.5, -0.5, -2.5};
  for (int step = -130; step <= 130; ++step) {
    const auto magnitude = static_cast<float>(std::pow(1.7, step));
    values.insert(values.end(), {magnitude, -magnitude});
  }
  for (int step = -1600; step <= 1600; ++step) values.push_back(static_cast<float>(step) / 16.1F);
  const Tensor x = Tensor::of({std::ssize(values)}, values);
  for (int kind = 0; kind <= static_cast<int>(Function::round); ++kind) {
    for (const float alpha : {0.F, 0.5F, 2.F, 3.F}) {
      const Activation function{static_cast<Function>(kind), alpha, 2.5F};
      SCOPED_TRACE(fmt::format("{} with alpha {}", to_string(function.kind), alpha));
      check(dense(Unary{function}, {x}), 2e-6, 0.25);
    }
  }
}

TEST_P(CpuOps, NanAndInfinityReachTheirOwnOutputsAndNoOthers) {
  Tensor x = random({2, 83, 9, 9});
  const std::array specials{NAN, INFINITY, -INFINITY};
  for (int64_t i = 0; i < x.size(); i += 101) x.mutable_values<float>()[i] = specials[i % 3];
  std::vector<Op> ops{Softmax{1},
                      Softmax{3, true},
                      LayerNorm{1},
                      Lrn{5, 1, 0.75F},
                      Lrn{5, 1, 0.6F},
                      Reduce{Reduce::Kind::max, {2, 3}},
                      Reduce{Reduce::Kind::min, {1}},
                      Reduce{Reduce::Kind::mean, {2, 3}},
                      Resize{Resize::Mode::linear, {18, 18}, {0.5, 0.5}}};
  for (const Pool::Kind kind : {Pool::Kind::max, Pool::Kind::average}) {
    for (const int64_t stride : {1, 2, 3}) {
      ops.emplace_back(Pool{kind, {{3, 3}, {stride, stride}, {1, 1}, {1, 1}, {1, 1}}});
    }
  }
  for (const Op& op : ops) check(channels_last(op, x), 1e-5, 1);
  const Tensor other = random(x.shape());
  for (const Binary::Kind kind : {Binary::Kind::maximum, Binary::Kind::minimum}) {
    check(dense(Binary{kind}, {x, other}), FLT_MIN, 0);
    check(dense(Binary{kind}, {other, x}), FLT_MIN, 0);
  }
}

TEST_P(CpuOps, LongSumsStayAccurate) {
  const Tensor x = Tensor::of<float>({1 << 18, 4}, std::vector(1 << 20, 0.1F));
  check(dense(Reduce{Reduce::Kind::sum, {0, 1}}, {x}), 1e-6, 0);
  check(channels_last(Reduce{Reduce::Kind::mean, {2, 3}}, x.reshaped({1, 16, 256, 256})), 1e-6, 0);
}

TEST_P(CpuOps, GatherRefusesAnIndexOutsideItsAxis) {
  const TaskCase test = dense(Gather{}, {random({3, 9000}), Tensor::of<int64_t>({3}, {0, 1, 3})});
  EXPECT_THAT([&] { run_task(*cpu::open({.threads = 2}), test); },
              fails_with("index 3 is outside"));
}

INSTANTIATE_TEST_SUITE_P(, CpuOps, ::testing::ValuesIn(cpu::instruction_sets()),
                         [](const auto& choice) { return choice.param; });

}  // namespace
}  // namespace lamina::testing
