#include "backends/reference/scalar.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "backends/reference/elements.h"
#include "core/error.h"

namespace lamina::reference {
namespace {

template <class T>
T clip(T x, T low, T high) {
  return std::min(std::max(x, low), high);  // in this order, both keep a NaN
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

constexpr double kGeluGain = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715;

double gelu_tanh(double x) { return x * sigmoid(kGeluGain * (x + kGeluCubic * x * x * x)); }

// Gives a remainder, which has the sign of the dividend, the sign of the divisor.
template <class T>
T toward_divisor(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

int64_t multiply(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

int64_t divide(int64_t a, int64_t b) {
  if (b == 0) fail("the integer {} is divided by zero", a);
  return b == -1 ? multiply(a, b) : a / b;
}

int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0) base = divide(1, base);
  int64_t result = 1;
  for (; exponent != 0; exponent /= 2, base = multiply(base, base)) {
    if (exponent % 2 != 0) result = multiply(result, base);
  }
  return result;
}

}  // namespace

double activate(const Activation& function, double x) {
  using enum Activation::Kind;
  const double alpha = function.alpha;
  const double beta = function.beta;
  if (std::isnan(x)) return x;
  switch (function.kind) {
    case identity: break;
    case relu: return std::max(x, 0.0);
    case clip: return reference::clip(x, alpha, beta);
    case leaky_relu: return x < 0 ? alpha * x : x;
    case elu: return x < 0 ? alpha * std::expm1(x) : x;
    case sigmoid: return reference::sigmoid(x);
    case silu: return x * reference::sigmoid(x);
    case hard_sigmoid: return reference::clip(alpha * x + beta, 0.0, 1.0);
    case hard_swish: return x * reference::clip(x / 6 + 0.5, 0.0, 1.0);
    case gelu: return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case gelu_tanh: return reference::gelu_tanh(x);
    case tanh: return std::tanh(x);
    case softplus: return reference::softplus(x);
    case mish: return x * std::tanh(reference::softplus(x));
    case erf: return std::erf(x);
    case exp: return std::exp(x);
    case log: return std::log(x);
    case sqrt: return std::sqrt(x);
    case reciprocal: return 1 / x;
    case power: return std::pow(x, alpha);
    case abs: return std::abs(x);
    case negate: return -x;
    case floor: return std::floor(x);
    case ceil: return std::ceil(x);
    case round: return std::nearbyint(x);
  }
  return x;
}

int64_t activate(const Activation& function, int64_t x) {
  using Kind = Activation::Kind;
  switch (function.kind) {
    case Kind::identity:
    case Kind::floor:
    case Kind::ceil:
    case Kind::round: return x;
    case Kind::relu: return std::max<int64_t>(x, 0);
    case Kind::clip: return clip(x, saturate(function.alpha), saturate(function.beta));
    case Kind::abs: return x < 0 ? multiply(x, -1) : x;
    case Kind::negate: return multiply(x, -1);
    case Kind::power:
      if (function.alpha == std::trunc(function.alpha)) return power(x, saturate(function.alpha));
      [[fallthrough]];
    default: return saturate(activate(function, static_cast<double>(x)));
  }
}

double pass_back(const Activation& function, double x, double dy) {
  using enum Activation::Kind;
  const double alpha = function.alpha;
  const double y = activate(function, x);
  const double bell = std::exp(-x * x / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  switch (function.kind) {
    case identity: break;
    case relu: return x <= 0 ? 0 : dy;
    case clip: return x <= alpha || x >= function.beta ? 0 : dy;
    case leaky_relu: return x <= 0 ? alpha * dy : dy;
    case elu: return x <= 0 ? alpha * std::exp(x) * dy : dy;
    case sigmoid: return dy * y * reference::sigmoid(-x);
    case silu: return dy * (reference::sigmoid(x) + y * reference::sigmoid(-x));
    case hard_sigmoid: return y <= 0 || y >= 1 ? 0 : alpha * dy;
    case hard_swish: return x <= -3 ? 0 : x >= 3 ? dy : dy * (x / 3 + 0.5);
    case gelu: return dy * (std::erfc(-x / std::numbers::sqrt2) / 2 + x * bell);
    case gelu_tanh: {
      const double gate = reference::sigmoid(kGeluGain * (x + kGeluCubic * x * x * x));
      return dy * (gate + y * (1 - gate) * kGeluGain * (1 + 3 * kGeluCubic * x * x));
    }
    case tanh: return dy * (1 - y * y);
    case softplus: return dy * reference::sigmoid(x);
    case mish: {
      const double gate = std::tanh(reference::softplus(x));
      return dy * (gate + x * (1 - gate * gate) * reference::sigmoid(x));
    }
    case erf: return dy * 2 * std::numbers::inv_sqrtpi * std::exp(-x * x);
    case exp: return dy * y;
    case log: return dy / x;
    case sqrt: return dy / (2 * y);
    case reciprocal: return -dy * y * y;
    case power: return alpha == 0 ? 0 : dy * alpha * std::pow(x, alpha - 1);
    case abs: return x == 0 ? 0 : x < 0 ? -dy : dy;
    case negate: return -dy;
    case floor:
    case ceil:
    case round: return 0;
  }
  return dy;
}

double combine(Binary::Kind kind, double a, double b) {
  using Kind = Binary::Kind;
  switch (kind) {
    case Kind::add: return a + b;
    case Kind::subtract: return a - b;
    case Kind::multiply: return a * b;
    case Kind::divide: return a / b;
    case Kind::maximum: return std::isnan(b) ? b : std::max(a, b);
    case Kind::minimum: return std::isnan(b) ? b : std::min(a, b);
    case Kind::power: return std::pow(a, b);
    case Kind::prelu: return a < 0 ? a * b : a;
    case Kind::modulo: return toward_divisor(std::fmod(a, b), b);
    case Kind::equal: return a == b ? 1 : 0;
    case Kind::less: break;
  }
  return a < b ? 1 : 0;
}

int64_t combine(Binary::Kind kind, int64_t a, int64_t b) {
  using Kind = Binary::Kind;
  switch (kind) {
    case Kind::add: return static_cast<int64_t>(static_cast<uint64_t>(a) + b);
    case Kind::subtract: return static_cast<int64_t>(static_cast<uint64_t>(a) - b);
    case Kind::multiply: return multiply(a, b);
    case Kind::divide: return divide(a, b);
    case Kind::maximum: return std::max(a, b);
    case Kind::minimum: return std::min(a, b);
    case Kind::power: return power(a, b);
    case Kind::prelu: return a < 0 ? multiply(a, b) : a;
    case Kind::modulo:
      return toward_divisor(combine(Kind::subtract, a, multiply(divide(a, b), b)), b);
    case Kind::equal: return a == b ? 1 : 0;
    case Kind::less: break;
  }
  return a < b ? 1 : 0;
}

int64_t indexed_cell(int64_t index, int64_t size) {
  if (index < -size || index >= size) fail("index {} is outside an axis of {} cells", index, size);
  return index < 0 ? index + size : index;
}

}  // namespace lamina::reference
