#include "backends/cpu/conv/toom_cook.h"

#include <cmath>

namespace lamina::cpu::toom_cook {

double filter_coefficient(int n, int taps, int index, int tap) {
  if (index == n - 1) return tap == taps - 1 ? 1 : 0;
  double divisor = 1;
  for (int other = 0; other < n - 1; ++other) {
    if (other != index) divisor *= point(n, index) - point(n, other);
  }
  return integer_power(point(n, index), tap) / divisor;
}

std::vector<float> filter_matrix(int64_t n, int64_t taps) {
  std::vector<float> matrix;
  for (int index = 0; index < n; ++index) {
    for (int tap = 0; tap < taps; ++tap) {
      matrix.push_back(static_cast<float>(
          filter_coefficient(static_cast<int>(n), static_cast<int>(taps), index, tap)));
    }
  }
  return matrix;
}

double input_norm(int n, int index) {
  static const auto kTable = [] {
    std::array<std::array<double, kMaxPoints>, kMaxPoints + 1> table{};
    for (int points = 1; points <= kMaxPoints; ++points) {
      for (int row = 0; row < points; ++row) {
        double squares = 0;
        for (const double term : product_without(points, row, row)) squares += term * term;
        table[points][row] = std::sqrt(squares);
      }
    }
    return table;
  }();
  return kTable[n][index];
}

namespace {

double compute_amplification(int m, int taps) {
  const int n = m + taps - 1;
  double variance = 0;
  for (int index = 0; index < n; ++index) {
    double output = 1;
    for (int i = 1; i < m && index < n - 1; ++i) output += integer_power(point(n, index), 2 * i);
    double filter = 0;
    for (int tap = 0; tap < taps; ++tap) {
      filter += integer_power(filter_coefficient(n, taps, index, tap), 2);
    }
    variance += output * filter * integer_power(input_norm(n, index), 2);
  }
  return std::sqrt(variance / (m * taps));
}

}  // namespace

double amplification(int m, int taps) {
  static const auto kTable = [] {
    std::array<std::array<double, kMaxPoints + 1>, kMaxPoints + 1> table{};
    for (int outputs = 1; outputs <= kMaxPoints; ++outputs) {
      for (int r = 1; outputs + r - 1 <= kMaxPoints; ++r) {
        table[outputs][r] = compute_amplification(outputs, r);
      }
    }
    return table;
  }();
  return kTable[m][taps];
}

}  // namespace lamina::cpu::toom_cook
