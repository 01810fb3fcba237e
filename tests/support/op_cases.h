#pragma once

#include <numeric>

#include "support/tasks.h"

namespace lamina::testing {

// Draws tasks of the ops other than convolutions, with shapes, attributes and layouts from all
// that the seam allows. It knows nothing of the back end that runs them.
class OpCases {
 public:
  explicit OpCases(uint32_t seed) : random_(seed) {}

  TaskCase pool() {
    Pool op{pick({Pool::Kind::max, Pool::Kind::average}), {}, {}, chance(2), activation()};
    const bool common = chance(2);
    const Shape shape = picture();
    for (const int axis : {0, 1}) {
      Window& window = op.window;
      window.kernel[axis] = common ? between(2, 3) : between(1, 7);
      window.strides[axis] = between(1, common ? 2 : 4);
      window.dilations[axis] = common ? 1 : pick({1, 1, 2, 3});
      window.pad_begin[axis] = between(0, common ? 1 : 3);
      const int64_t lacking = window.extent(axis) - shape[2 + axis] - window.pad_begin[axis];
      window.pad_end[axis] = std::max(between(0, common ? 1 : 3), lacking);
      op.overhang[axis] = between(0, window.strides[axis] - 1);
    }
    TaskCase test = on_picture(op, shape);
    return chance(2) ? parameter(test, {shape[1]}) : test;
  }

  TaskCase lrn() {
    return on_picture(Lrn{pick({1, 2, 3, 5, 5, 8, 41}), pick({2e-5F, 0.3F}),
                          pick({0.75F, 0.5F, 1.F, 0.6F}), pick({1.F, 2.F})},
                      picture());
  }

  TaskCase resize() {
    const Shape shape = picture();
    Resize op{chance(2) ? Resize::Mode::linear : any(Resize::Mode::round_half_up)};
    for (const int axis : {0, 1}) {
      op.size[axis] = between(1, 2 * shape[2 + axis]);
      op.scale[axis] = static_cast<double>(shape[2 + axis]) / static_cast<double>(op.size[axis]);
      op.offset[axis] = chance(2) ? op.scale[axis] / 2 - 0.5 : 0;
    }
    return on_picture(op, shape);
  }

  TaskCase unary() { return elementwise(Unary{activation()}, 1); }
  TaskCase binary() { return elementwise(Binary{any(Binary::Kind::less), activation()}, 2); }
  TaskCase affine() { return elementwise(Affine{activation()}, 3); }

  TaskCase copy() { return movement(Copy{}, shape()); }

  TaskCase pad() {
    const Shape x = shape();
    Pad op{{}, {}, any(Pad::Mode::wrap), pick({0.F, 3.F})};
    for (size_t axis = 0; axis < x.size(); ++axis) {
      op.before.push_back(pick({0, 0, 0, 1, 3}));
      op.after.push_back(pick({0, 0, 0, 1, 2}));
    }
    return movement(op, x);
  }

  TaskCase gather() {
    const Shape x = shape(1);
    TaskCase test(Gather{axis_of(x)});
    const int64_t cells = x[std::get<Gather>(test.task.op).axis];
    const Shape list = pick<Shape>({{}, {1}, {7}, {2, 3}});
    std::vector<int64_t> indices(element_count(list));
    for (int64_t& index : indices) index = between(-cells, cells - 1);
    add(test, of_any_type(x));
    add(test, Tensor::of(list, indices));
    return finish(test);
  }

  TaskCase reduce() {
    const Shape x = shape(1);
    Reduce op{any(Reduce::Kind::product)};
    for (int axis = 0; axis < std::ssize(x); ++axis) {
      if (chance(2)) op.axes.push_back(axis);
    }
    if (x.size() == 4 && chance(2)) op.axes = {2, 3};
    // Values near one neither cancel in a sum nor vanish in a product.
    Tensor values = random_tensor(x, random_, 0.01F);
    for (float& value : values.mutable_values<float>()) value += 1;
    TaskCase test(op);
    return finish(add(test, values));
  }

  TaskCase softmax() {
    const Shape x = shape(1);
    TaskCase test(Softmax{axis_of(x), chance(3)});
    return finish(add(test, random_tensor(x, random_, pick({1.F, 30.F}))));
  }

  TaskCase layer_norm() {
    const Shape x = shape(1);
    const int axis = axis_of(x);
    TaskCase test(LayerNorm{axis, 0.01F});
    add(test, random_tensor(x, random_));
    for (int operand = 0; operand < 2; ++operand) {
      chance(4) ? test.absent() : parameter(test, {x[axis]});
    }
    return finish(test);
  }

  TaskCase matmul() {
    const Shape batch = pick<Shape>({{}, {3}, {2, 3}});
    const std::array sizes{between(1, 40), chance(10) ? 600 : between(1, 70), between(1, 70)};
    TaskCase test(MatMul{});
    for (const size_t side : {0, 1}) {
      Shape operand = shrunk(batch);
      operand.insert(operand.end(), {sizes[side], sizes[side + 1]});
      add(test, random_tensor(operand, random_));
    }
    return finish(test);
  }

  // The gradient of a pool or an LRN. Whole numbers make ties.
  TaskCase window_gradient() {
    const TaskCase forward = chance(3) ? lrn() : pool();
    const Tensor& x = *forward.tensors[0];
    const TensorType y = forward.output_types()[0];
    const auto* op = std::get_if<Pool>(&forward.task.op);
    TaskCase test(op == nullptr ? Op(LrnGradient{std::get<Lrn>(forward.task.op)})
                                : PoolGradient{*op, {x.shape()[2], x.shape()[3]}});
    if (op != nullptr && op->kind == Pool::Kind::average) {
      test.absent();
    } else {
      test.input(reference::evaluate(Unary{{Activation::Kind::round}}, {x})[0], pitched(x.type()));
    }
    return test.input(random_tensor(y.shape, random_), pitched(y)).output(pitched(x.type()));
  }

  TaskCase activation_gradient() {
    const Shape x = shape();
    TaskCase test(
        ActivationGradient{{any(Activation::Kind::round), pick({-1.F, 0.25F, 2.F}), 0.5F}});
    add(test, random_tensor(x, random_, 2));
    return finish(add(test, random_tensor(x, random_)));
  }

  // Moments, Normalize, or one of its two gradients.
  TaskCase normalization() {
    using enum Activation::Kind;
    const TensorType type{DType::f32, picture()};
    const Normalize clamped{0.01F, pick<Activation>({{}, {relu}, {clip, -1, 2}})};
    const int64_t kind = between(0, 3);
    TaskCase test(std::array<Op, 4>{Moments{}, Normalize{0.01F, activation()},
                                    NormalizeSums{clamped}, NormalizeGradient{clamped}}[kind]);
    const auto pixels = [&] { test.input(random_tensor(type.shape, random_), pitched(type)); };
    const auto channels = [&](const Activation& function = {}) {
      const Tensor values =
          reference::evaluate(Unary{function}, {random_tensor({type.shape[1]}, random_)})[0];
      chance(2) ? test.constant(values) : test.input(values);
    };
    pixels();
    if (kind > 0) {
      channels();
      channels();
      kind == 1 && chance(2) ? void(test.absent()) : pixels();
      channels();
      channels({exp});
    }
    for (int sums = kind == 3 && chance(2) ? 2 : 0; sums > 0; --sums) channels();
    if (kind % 2 == 1 && chance(3))
      return test.output_over(test.task.input(3) != nullptr && chance(2) ? 3 : 0);
    for (const TensorType& output : test.output_types())
      test.output(kind % 2 == 1 ? pitched(output) : dense_view(output));
    return test;
  }

  TaskCase dropout() {
    TaskCase test(Dropout{pick({0.1F, 0.5F}), static_cast<uint32_t>(between(0, 9))});
    add(test, random_tensor(shape(), random_));
    return finish(
        test.input(Tensor::of<int32_t>({2}, {static_cast<int32_t>(random_()), pick({0, 3})})));
  }

  TaskCase scatter_add() {
    const Shape dy = shape(1);
    const ScatterAdd op{axis_of(dy), between(1, 9)};
    std::vector<int64_t> indices(dy[op.axis]);
    for (int64_t& index : indices) index = between(-op.size, op.size - 1);
    TaskCase test(op);
    add(test, random_tensor(dy, random_));
    return finish(add(test, Tensor::of({dy[op.axis]}, indices)));
  }

 private:
  int64_t between(int64_t low, int64_t high) {
    return std::uniform_int_distribution<int64_t>(low, high)(random_);
  }
  bool chance(int64_t one_in) { return between(1, one_in) == 1; }
  int axis_of(const Shape& x) { return static_cast<int>(between(0, std::ssize(x) - 1)); }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  template <class Enum>
  Enum any(Enum last) {
    return static_cast<Enum>(between(0, static_cast<int64_t>(last)));
  }

  Activation activation() {
    using enum Activation::Kind;
    return pick<Activation>({{}, {}, {relu}, {clip, -1, 2}, {leaky_relu, 0.1F}, {hard_swish}});
  }

  int64_t channels() {
    return chance(2) ? pick({1, 2, 3, 4, 8, 16, 32, 48, 64, 96, 160}) : between(1, 90);
  }

  // Some are large enough to be shared between threads.
  Shape picture() {
    const int64_t side = chance(6) ? 40 : 9;
    return {between(1, 2), channels(), between(1, side), between(1, side)};
  }

  Shape shape(int64_t least_rank = 0) {
    if (chance(2)) return picture();
    Shape dims(between(least_rank, 5));
    for (int64_t& dim : dims) dim = between(1, 5);
    if (!dims.empty()) dims[axis_of(dims)] = chance(10) && dims.size() < 3 ? 9001 : channels();
    return dims;
  }

  // A shape that broadcasts to `dims`.
  Shape shrunk(Shape dims) {
    if (chance(2)) return dims;
    if (dims.size() == 4 && chance(2)) return {dims[1], 1, 1};
    for (int64_t& dim : dims) dim = chance(2) ? 1 : dim;
    return {dims.begin() + between(0, std::min<int64_t>(std::ssize(dims), 1)), dims.end()};
  }

  View pitched(const TensorType& type) {
    return channels_last_view(type, type.shape[1] + pick({0, 0, 1, 16}));
  }

  View layout(const TensorType& type, bool may_reverse) {
    if (chance(3)) return dense_view(type);
    if (type.rank() == 4 && !chance(4)) return pitched(type);
    std::vector<int> order(type.shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random_);
    View view = dense_view(type);
    int64_t stride = chance(5) ? 2 : 1;
    for (const int axis : order) {
      view.strides[axis] = may_reverse && chance(8) ? -stride : stride;
      stride = stride * type.shape[axis] + pick({0, 0, 3});
    }
    return view;
  }

  TaskCase& add(TaskCase& test, Tensor tensor) {
    if (chance(8)) return test.constant(tensor);
    View view = layout(tensor.type(), true);
    if (view.rank() > 0 && chance(10)) {
      const int axis = axis_of(view.shape);
      view.strides[axis] = 0;
      const Tensor first = reference::evaluate(Slice{axis, 0, 1}, {tensor})[0];
      tensor = reference::evaluate(Broadcast{view.shape}, {first})[0];
    }
    return test.input(tensor, view);
  }

  TaskCase& parameter(TaskCase& test, const Shape& dims) {
    const Tensor tensor = random_tensor(dims, random_);
    return chance(2) ? test.constant(tensor) : add(test, tensor);
  }

  TaskCase& finish(TaskCase& test) {
    test.misalignment = between(0, 1);
    return test.output(layout(test.output_types()[0], false));
  }

  TaskCase on_picture(const Op& op, const Shape& dims) {
    TaskCase test(op);
    test.misalignment = between(0, 1);
    test.input(random_tensor(dims, random_), pitched({DType::f32, dims}));
    return test.output(pitched(test.output_types()[0]));
  }

  TaskCase elementwise(const Op& op, int64_t operands) {
    const TensorType type{DType::f32, shape()};
    const int64_t whole = operands == 2 ? between(0, 1) : 0;
    const bool in_place = chance(3);
    TaskCase test(op);
    for (int64_t index = 0; index < operands; ++index) {
      if (index != whole) {
        parameter(test, shrunk(type.shape));
      } else if (in_place) {
        test.input(random_tensor(type.shape, random_), layout(type, false));
      } else {
        add(test, random_tensor(type.shape, random_));
      }
    }
    return in_place && test.output_types()[0] == type ? test.output_over(whole) : finish(test);
  }

  Tensor of_any_type(const Shape& dims) {
    const DType dtype = chance(2) ? DType::f32 : any(DType::boolean);
    return reference::evaluate(Cast{dtype}, {random_tensor(dims, random_, 50)})[0];
  }

  TaskCase movement(const Op& op, const Shape& dims) {
    TaskCase test(op);
    return finish(add(test, of_any_type(dims)));
  }

  std::mt19937 random_;
};

}  // namespace lamina::testing
