#pragma once

#include "graph/ops/operands.h"

namespace lamina {

// A function of one element. It is an op of its own (Unary), and the last stage of fused ops.
// Every kind passes NaN through.
struct Activation {
  enum class Kind : uint8_t {
    identity,
    relu,
    clip,        // min(max(x, alpha), beta)
    leaky_relu,  // x < 0 ? alpha x : x
    elu,         // x < 0 ? alpha (exp(x) - 1) : x
    sigmoid,
    silu,          // x sigmoid(x)
    hard_sigmoid,  // clip(alpha x + beta, 0, 1)
    hard_swish,    // x clip(x / 6 + 1 / 2, 0, 1)
    gelu,          // x (1 + erf(x / sqrt 2)) / 2
    gelu_tanh,
    tanh,
    softplus,
    mish,  // x tanh(softplus(x))
    erf,
    exp,
    log,
    sqrt,
    reciprocal,
    power,  // x ^ alpha
    abs,
    negate,
    floor,
    ceil,
    round,  // ties to even
  };

  Kind kind = Kind::identity;
  float alpha = 0;
  float beta = 0;

  bool is_identity() const { return kind == Kind::identity; }
  bool operator==(const Activation&) const = default;
};

std::string_view to_string(Activation::Kind kind);

// y = function(x)
struct Unary {
  static constexpr std::string_view kName = "Unary";
  Activation function;

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

// y = activation(a op b), with broadcasting. Integer division truncates. Comparisons give booleans.
struct Binary {
  static constexpr std::string_view kName = "Binary";
  enum class Kind : uint8_t {
    add,
    subtract,
    multiply,
    divide,
    maximum,
    minimum,
    power,
    prelu,   // a < 0 ? a b : a
    modulo,  // takes the sign of b
    equal,
    less,
  };
  Kind kind = Kind::add;
  Activation activation;

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

std::string_view to_string(Binary::Kind kind);

// y = activation(x scale + shift), with scale and shift broadcast to x: batch norm and its kin.
struct Affine {
  static constexpr std::string_view kName = "Affine";
  Activation activation;

  TensorType infer(const Operands& in) const;
  int64_t flops(const Operands& in, const TensorType& out) const;
};

// y = condition ? a : b, with broadcasting.
struct Select {
  static constexpr std::string_view kName = "Select";

  TensorType infer(const Operands& in) const;
};

// Converts elements. Floats become integers by truncation, and saturate.
struct Cast {
  static constexpr std::string_view kName = "Cast";
  DType to = DType::f32;

  TensorType infer(const Operands& in) const { return {to, in[0].shape}; }
};

}  // namespace lamina
