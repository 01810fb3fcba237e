#pragma once

#include "support/sketch.h"

namespace lamina::testing {

// Draws graphs of pictures, rich in what the rules and the layout look for and in near misses.
class RandomGraph : public Sketch {
 public:
  using Sketch::Sketch;

  Graph draw() {
    const int64_t batch = between(1, 2);
    for (int64_t count = between(1, 2); count > 0; --count) {
      pictures_.push_back(input({batch, between(1, 8), between(1, 7), between(1, 7)}));
    }
    for (int64_t count = between(1, 14); count > 0; --count) {
      const ValueId next = grow(chance(3) ? any_picture() : pictures_.back());
      if (element_count(shape(next)) < 5000) pictures_.push_back(next);
    }
    std::vector<ValueId> outputs{pictures_.back()};
    while (chance(2)) outputs.push_back(chance(8) ? weights({2, 3}) : any_picture());
    if (chance(4)) outputs[0] = reshape(outputs[0], {element_count(shape(outputs[0]))});
    return finish(outputs);
  }

 private:
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random()() % (high - low + 1));
  }
  bool chance(int64_t one_in) { return between(1, one_in) == 1; }
  ValueId any_picture() { return pictures_[between(0, std::ssize(pictures_) - 1)]; }

  // A picture with the shape of x on every axis but `free_axis`.
  ValueId partner(ValueId x, int free_axis = -1) {
    for (int attempt = 0; attempt < 6; ++attempt) {
      const ValueId other = any_picture();
      Shape wanted = shape(x);
      if (free_axis >= 0) wanted[free_axis] = shape(other)[free_axis];
      if (shape(other) == wanted) return other;
    }
    return chance(4) ? weights(shape(x)) : conv(x, shape(x)[1]);
  }

  ValueId grow(ValueId x) {
    const Shape s = shape(x);
    switch (between(0, 17)) {
      case 0: return conv(x, between(1, 8), 1, between(1, 2));
      case 1: return conv(x, between(1, 8), 3, between(1, 2));
      case 2: return conv(x, s[1], 3, 1, s[1]);
      case 3: return add(conv(x, s[1], chance(2) ? 1 : 3), partner(x));
      case 4: return add(conv(x, 4, 1, 2), conv(x, 4, 1, 2));
      case 5: return chance(2) ? batch_norm(x) : with_constant(x);
      case 6: return relu(x);
      case 7: return chance(2) ? mul(x, unary(x, Kind::sigmoid)) : unary(x, Kind::tanh);
      case 8: return chance(2) ? add(partner(x), x) : op(Binary{Binary::Kind::maximum}, {x, x});
      case 9: return pooled(x);
      case 10: return padded(x);
      case 11:
      case 12: return joined(x);
      case 13: return sliced(x);
      case 14: return rearranged(x);
      case 15: return along_channels(x);
      case 16: return excited(x);
      default: return chance(2) ? op(Softmax{1}, {x}) : op(Lrn{3}, {x});
    }
  }

  ValueId with_constant(ValueId x) {
    Shape s = shape(x);
    const int64_t kept = between(0, 5);  // one axis, none or all
    for (int axis = 0; axis < 4 && kept < 5; ++axis) s[axis] = axis == kept ? s[axis] : 1;
    const ValueId operand = add(unary(weights(s), Kind::abs), scalar(0.5F));
    const auto kind = static_cast<Binary::Kind>(between(0, 3));
    if (kind != Binary::Kind::divide && chance(2)) return op(Binary{kind}, {operand, x});
    return op(Binary{kind}, {x, operand});
  }

  ValueId pooled(ValueId x) {
    Pool pool{chance(3) ? Pool::Kind::max : Pool::Kind::average, window(3, between(1, 2))};
    pool.count_padding = chance(2);
    if (chance(4)) pool.window = {{shape(x)[2], shape(x)[3]}};
    const ValueId y = op(pool, {x});
    return chance(2) ? y : conv(y, between(1, 3));
  }

  ValueId padded(ValueId x) {
    const Pad pad{{0, chance(6), between(0, 2), between(0, 1)},
                  {0, 0, between(0, 1), between(0, 2)},
                  chance(6) ? Pad::Mode::edge : Pad::Mode::constant,
                  chance(6) ? 1.F : 0.F};
    const ValueId y = op(pad, {x});
    return chance(2) ? pooled(y) : conv(y, 3, 3);
  }

  ValueId joined(ValueId x) {
    const int axis = chance(3) ? static_cast<int>(between(0, 3)) : 1;
    std::vector<ValueId> parts{x, partner(x, axis)};
    if (chance(4)) parts = {conv(x, 2), conv(x, 2, 3)};
    if (chance(6)) parts.push_back(op(Slice{axis, 0, 0}, {parts[0]}));
    const ValueId first = concat(parts, axis);
    if (chance(2)) return first;
    pictures_.push_back(first);
    parts.push_back(axis == 1 ? conv(relu(first), 2) : relu(parts[0]));
    return concat(parts, axis);
  }

  ValueId sliced(ValueId x) {
    const int axis = static_cast<int>(between(1, 3));
    const int64_t step = chance(2) ? 1 : chance(2) ? 2 : -1;
    const int64_t start = between(0, shape(x)[axis] - 1);
    const int64_t room = step < 0 ? start : (shape(x)[axis] - 1 - start) / step;
    return op(Slice{axis, start, between(0, room) + 1, step}, {x});
  }

  ValueId rearranged(ValueId x) {
    Shape s = shape(x);
    if (s[1] % 2 == 0 && chance(2)) {
      return reshape(transpose(reshape(x, {s[0], 2, s[1] / 2, s[2], s[3]}), {0, 2, 1, 3, 4}), s);
    }
    std::vector<int> order{0, 1, 2, 3};
    std::shuffle(order.begin(), order.end(), random());
    std::shuffle(s.begin(), s.end(), random());
    return chance(2) ? transpose(x, order) : reshape(x, s);
  }

  ValueId along_channels(ValueId x) {
    ValueId y = matmul(transpose(x, {0, 2, 3, 1}), shape(x)[1]);
    if (chance(2)) y = add(y, weights({shape(x)[1]}));
    y = transpose(y, {0, 3, 1, 2});
    if (chance(2)) y = with_constant(y);
    return chance(2) ? add(x, y) : y;
  }

  ValueId excited(ValueId x) {
    const Shape s = shape(x);
    const ValueId mean = reshape(op(Reduce{Reduce::Kind::mean, {2, 3}}, {x}), {s[0], s[1]});
    const ValueId gate = unary(reshape(matmul(mean, s[1]), {s[0], s[1], 1, 1}), Kind::sigmoid);
    return chance(3) ? op(Broadcast{s}, {gate}) : mul(gate, x);
  }

  std::vector<ValueId> pictures_;
};

}  // namespace lamina::testing
