#include "backends/gpu/kernels/formulas.h"

namespace lamina::gpu {

std::string_view formula(Activation::Kind kind) {
  using enum Activation::Kind;
  switch (kind) {
    case identity: break;
    case relu: return "maximum(x, 0.0f)";
    case clip: return "clip(x, a, b)";
    case leaky_relu: return "x < 0 ? a * x : x";
    case elu: return "x < 0 ? a * expm1(x) : x";
    case sigmoid: return "sigmoid(x)";
    case silu: return "x * sigmoid(x)";
    case hard_sigmoid: return "clip(a * x + b, 0.0f, 1.0f)";
    case hard_swish: return "x * clip(x * (1.0f / 6) + 0.5f, 0.0f, 1.0f)";
    case gelu: return "0.5f * x * erfc(x * -0.70710678f)";
    case gelu_tanh: return "x * sigmoid(gelu_gate(x))";
    case tanh: return "tanh(x)";
    case softplus: return "softplus(x)";
    case mish: return "x * tanh(softplus(x))";
    case erf: return "erf(x)";
    case exp: return "exp(x)";
    case log: return "log(x)";
    case sqrt: return "sqrt(x)";
    case reciprocal: return "1.0f / x";
    case power: return "x != x ? x : pow(x, a)";
    case abs: return "fabs(x)";
    case negate: return "-x";
    case floor: return "floor(x)";
    case ceil: return "ceil(x)";
    case round: return "rint(x)";
  }
  return "x";
}

std::string_view slope(Activation::Kind kind) {
  using enum Activation::Kind;
  switch (kind) {
    case identity: break;
    case relu: return "x <= 0 ? 0.0f : dy";
    case clip: return "x <= a || x >= b ? 0.0f : dy";
    case leaky_relu: return "x <= 0 ? a * dy : dy";
    case elu: return "x <= 0 ? a * exp(x) * dy : dy";
    case sigmoid: return "dy * y * sigmoid(-x)";
    case silu: return "dy * (sigmoid(x) + y * sigmoid(-x))";
    case hard_sigmoid: return "y <= 0 || y >= 1 ? 0.0f : a * dy";
    case hard_swish: return "x <= -3 ? 0.0f : x >= 3 ? dy : dy * (x / 3 + 0.5f)";
    case gelu: return "dy * (0.5f * erfc(x * -0.70710678f) + x * 0.39894228f * exp(-0.5f * x * x))";
    case gelu_tanh:
      return "dy * (sigmoid(gelu_gate(x)) + "
             "y * sigmoid(-gelu_gate(x)) * 1.59576912f * (1 + 0.134145f * x * x))";
    case tanh: return "dy * (1 - y * y)";
    case softplus: return "dy * sigmoid(x)";
    case mish: return "dy * (tanh(softplus(x)) + (x - y * tanh(softplus(x))) * sigmoid(x))";
    case erf: return "dy * 1.12837917f * exp(-x * x)";
    case exp: return "dy * y";
    case log: return "dy / x";
    case sqrt: return "dy / (2 * y)";
    case reciprocal: return "-dy * y * y";
    case power: return "a == 0 ? 0.0f : dy * a * pow(x, a - 1)";
    case abs: return "x == 0 ? 0.0f : x < 0 ? -dy : dy";
    case negate: return "-dy";
    case floor:
    case ceil:
    case round: return "0.0f";
  }
  return "dy";
}

}  // namespace lamina::gpu
