#include "backends/cpu/gradient/patches.h"

namespace lamina::cpu {

Patches::Patches(const View& pictures, const Window& window, Pair grid)
    : images_(pictures.shape[0]),
      channels_(pictures.shape[1]),
      size_{pictures.shape[2], pictures.shape[3]},
      pitch_(row_pitch(pictures, 1)),
      window_(window),
      grid_(grid) {
  if (window != Window{}) return;
  size_ = grid_ = {1, positions()};  // one long line
  images_ = 1;
}

void Patches::merge_taps() {
  if (pitch_ == channels_ && window_.dilations[1] == 1 && channels_ % lanes_ != 0 &&
      channels_ < 2 * lanes_) {
    run_taps_ = window_.kernel[1];
  }
}

void Patches::gather(const OuterProduct& routines, const float* data, Range positions,
                     Range channels, float* strips, int64_t strip_step) const {
  const int64_t count = run_taps_ * channels.size();
  const int64_t stride = window_.strides[1];
  const int64_t run_step = ceil_div(count, lanes_) * strip_step;
  for (int64_t line = positions.begin / grid_[1]; line * grid_[1] < positions.end; ++line) {
    const int64_t first = std::max(positions.begin - line * grid_[1], int64_t{0});
    const int64_t last = std::min(positions.end - line * grid_[1], grid_[1]);
    const int64_t image = line / grid_[0];
    const int64_t top = line % grid_[0] * window_.strides[0] - window_.pad_begin[0];
    float* run = strips + (kPanelHeaderRows + line * grid_[1] - positions.begin) * lanes_;
    for (int64_t down = 0; down < window_.kernel[0]; ++down) {
      const int64_t row = top + down * window_.dilations[0];
      const bool has_row = row >= 0 && row < size_[0];
      const float* cells = data + (has_row ? (image * size_[0] + row) * size_[1] * pitch_ : 0);
      for (int64_t tap = 0; tap < window_.kernel[1]; tap += run_taps_, run += run_step) {
        for (int64_t index = first, taken = 0; index < last; index += taken) {
          const int64_t left = index * stride + tap * window_.dilations[1] - window_.pad_begin[1];
          const Range taps{std::max<int64_t>(-left, 0), std::min(run_taps_, size_[1] - left)};
          const bool is_real = has_row && taps.size() > 0;
          // Positions whose run lies wholly inside, or in a row outside, go in one call.
          const int64_t inside = steps_below(size_[1] - run_taps_ + 1, left, stride);
          taken = std::min(last - index, !has_row ? last : taps.size() == run_taps_ ? inside : 1);
          routines.scatter(
              is_real ? cells + (left + taps.begin) * pitch_ + channels.begin : cells,
              is_real ? stride * pitch_ : 0, taken,
              is_real ? Range{taps.begin * channels.size(), taps.end * channels.size()} : Range{},
              count, run + index * lanes_, strip_step);
        }
      }
    }
  }
}

void Patches::look_ahead(const float* data, Range positions, Range channels,
                         Lookahead& lookahead) const {
  if (window_.strides[0] > window_.kernel[0]) return;
  const double pixels =
      static_cast<double>(size_[0] * size_[1]) / static_cast<double>(grid_[0] * grid_[1]);
  const auto in_pixels = [&](int64_t count) {
    return static_cast<int64_t>(pixels * static_cast<double>(count));
  };
  lookahead.add(data + in_pixels(positions.begin) * pitch_ + channels.begin, pitch_,
                in_pixels(positions.size()), channels.size(), sizeof(float));
}

}  // namespace lamina::cpu
