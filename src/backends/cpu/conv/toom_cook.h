#pragma once

#include <array>
#include <cstdint>
#include <vector>

// The one-dimensional Winograd (Toom-Cook) algorithm F(m, r): m outputs of a filter with r taps
// from n = m + r - 1 products,  y = A' [(G g) . (B' d)].
//
// The n points are, in this order: pairs +p and -p, then 0 if n is even, then infinity. With M(x)
// the monic polynomial whose roots are the finite points, the row of B' for point p holds the
// coefficients of M(x) / (x - p), and the row for infinity those of M(x).
namespace lamina::cpu::toom_cook {

inline constexpr int kMaxPoints = 12;

using Polynomial = std::array<double, kMaxPoints>;  // lowest power first

constexpr int pairs(int n) { return (n - 1) / 2; }

// Found by a numerical search for the least `amplification`, and rounded to short binary fractions
// so that the transforms' coefficients are exact, or nearly so, in float32.
constexpr double pair_point(int n, int pair) {
  constexpr std::array<std::array<double, 5>, kMaxPoints - 2> kPoints{{
      {0.75},
      {1},
      {0.375, 1.25},
      {0.625, 1.5},
      {0.28125, 0.875, 1.75},
      {0.5, 1, 2},
      {0.25, 0.6875, 1.125, 2.25},
      {0.4375, 0.8125, 1.25, 2.375},
      {0.1875, 0.5625, 0.90625, 1.375, 2.625},
      {0.375, 0.6875, 1, 1.4375, 2.75},
  }};
  return kPoints[n - 3][pair];
}

// The finite point with this index.
constexpr double point(int n, int index) {
  if (index >= 2 * pairs(n)) return 0;
  return (index % 2 == 0 ? 1 : -1) * pair_point(n, index / 2);
}

// M(x), without the roots `first` to `last`.
constexpr Polynomial product_without(int n, int first, int last) {
  Polynomial product{1};
  for (int index = 0; index < n - 1; ++index) {
    if (index >= first && index <= last) continue;
    for (int power = n - 1; power >= 0; --power) {
      product[power] = (power > 0 ? product[power - 1] : 0) - point(n, index) * product[power];
    }
  }
  return product;
}

constexpr double integer_power(double base, int exponent) {
  return exponent == 0 ? 1 : base * integer_power(base, exponent - 1);
}

// G[index][tap], and all of G.
double filter_coefficient(int n, int taps, int index, int tap);
std::vector<float> filter_matrix(int64_t n, int64_t taps);

// The length of a row of B': how much larger than the input its transform is.
double input_norm(int n, int index);

// How many times the rounding error of a direct sum F(m, taps) has, on uncorrelated data.
double amplification(int m, int taps);

}  // namespace lamina::cpu::toom_cook
