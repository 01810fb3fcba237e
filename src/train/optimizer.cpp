#include "train/optimizer.h"

#include <cmath>
#include <numeric>

#include "train/update.h"

namespace lamina::train {

Optimizer::Optimizer(const Solver& solver, std::vector<Entry> entries, cpu::ThreadPool& pool)
    : solver_(solver), entries_(std::move(entries)), pool_(pool) {
  constexpr int64_t kPiece = 1 << 15;
  for (size_t entry = 0; entry < entries_.size(); ++entry) {
    const int64_t size = entries_[entry].weights.size();
    for (int64_t first = 0; first < size; first += kPiece) {
      pieces_.push_back({entry, first, std::min(kPiece, size - first)});
    }
  }
}

double Optimizer::gradient_norm() const {
  std::vector<double> sums(pieces_.size());
  pool_.run(std::ssize(pieces_), [&](int64_t job, int) {
    const auto [entry, first, count] = pieces_[job];
    sums[job] = sum_of_squares(&entries_[entry].gradient.values<float>()[first], count);
  });
  return std::sqrt(std::accumulate(sums.begin(), sums.end(), 0.0));
}

std::optional<size_t> Optimizer::step(int64_t iteration, int processes) {
  // Caffe clips the sum over the passes, and only then divides it.
  double scale = 1.0 / processes;
  if (solver_.clip_gradients) {
    const double norm = gradient_norm();
    if (norm * scale > *solver_.clip_gradients) scale = *solver_.clip_gradients / norm;
  }
  scale /= static_cast<double>(solver_.iter_size);
  double rate = solver_.rate_at(iteration);
  if (solver_.type == Rule::adam) {
    rate *= std::sqrt(1 - std::pow(solver_.momentum2, iteration + 1)) /
            (1 - std::pow(solver_.momentum, iteration + 1));
  }

  std::vector<uint8_t> finite(pieces_.size());
  pool_.run(std::ssize(pieces_), [&](int64_t job, int) {
    const Piece& piece = pieces_[job];
    Entry& entry = entries_[piece.entry];
    const auto part = [&](Tensor& tensor) { return &tensor.mutable_values<float>()[piece.first]; };
    finite[job] = apply(solver_, {.weights = part(entry.weights),
                                  .gradients = part(entry.gradient),
                                  .history = {part(entry.history[0]), part(entry.history.back())},
                                  .count = piece.count,
                                  .gradient_scale = static_cast<float>(scale),
                                  .decay = solver_.weight_decay * entry.multipliers.decay,
                                  .rate = static_cast<float>(rate * entry.multipliers.rate)});
  });
  const auto spoilt = std::ranges::find(finite, 0);
  if (spoilt == finite.end()) return std::nullopt;
  return pieces_[spoilt - finite.begin()].entry;
}

}  // namespace lamina::train
