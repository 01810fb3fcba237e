#include "backends/cpu/conv/staging.h"

#include <algorithm>
#include <cstring>

#include "core/math.h"

namespace lamina::cpu {
namespace {

// The cells of an axis, padding included, that some window covers.
int64_t reach(const ConvProblem& problem, int axis) {
  return (problem.output_size[axis] - 1) * problem.window.strides[axis] +
         problem.window.extent(axis);
}

// Each row of phases runs the other way from the last. The early phases have the most taps, so with
// stride 2 those that reach the end of the window lie side by side on either axis.
std::vector<Pair> winding_order(Pair block) {
  std::vector<Pair> phases;
  for (int64_t y = 0; y < block[0]; ++y) {
    for (int64_t x = 0; x < block[1]; ++x) phases.push_back({y, y % 2 == 0 ? block[1] - 1 - x : x});
  }
  return phases;
}

ConvProblem::FilterReader phased_filters(const ConvProblem& problem, const ConvProblem& staged,
                                         const std::vector<Pair>& phases) {
  const Window& old = problem.window;
  const int64_t taps = staged.window.taps();
  std::vector<int64_t> places;  // of each tap of the first channel
  for (int64_t y = 0; y < old.kernel[0]; ++y) {
    for (int64_t x = 0; x < old.kernel[1]; ++x) {
      const auto phase =
          std::find(phases.begin(), phases.end(), Pair{y % old.strides[0], x % old.strides[1]});
      places.push_back((phase - phases.begin()) * problem.channels * taps +
                       y / old.strides[0] * staged.window.kernel[1] + x / old.strides[1]);
    }
  }
  return [=, size = staged.filter_size(), channels = problem.channels, read = problem.read_filters](
             int64_t first, int64_t count, float* out, int64_t pitch) {
    const int64_t old_taps = std::ssize(places);
    std::vector<float> filters(channels * old_taps * count);
    read(first, count, filters.data(), count);
    clear_filters(out, pitch, size, count);
    for (int64_t tap = 0; tap < old_taps; ++tap) {
      matrix_copier(DType::f32)(&filters[tap * count], {old_taps * count, 1},
                                out + places[tap] * pitch, {taps * pitch, 1}, channels, count);
    }
  };
}

}  // namespace

Staging::Staging(const ConvProblem& problem, bool phases)
    : problem_(problem),
      staged_(problem),
      block_(phases ? problem.window.strides : Pair{1, 1}),
      phases_(winding_order(block_)) {
  Window& window = staged_.window;
  window.pad_begin = window.pad_end = {0, 0};
  staged_.channels *= std::ssize(phases_);
  staged_.input_pitch = phases ? round_up(staged_.channels, vector_lanes()) : staged_.channels;
  for (const int axis : {0, 1}) {
    window.strides[axis] /= block_[axis];
    window.kernel[axis] = ceil_div(window.kernel[axis], block_[axis]);
    staged_.input_size[axis] = reach(staged_, axis);
  }
  if (phases) staged_.read_filters = phased_filters(problem, staged_, phases_);
}

Range Staging::channels_reaching(bool last_row, bool last_column) const {
  const auto reaches = [&](const Pair& phase) {
    const auto on = [&](int axis) {
      return (staged_.window.kernel[axis] - 1) * block_[axis] + phase[axis] <
             problem_.window.kernel[axis];
    };
    return (!last_row || on(0)) && (!last_column || on(1));
  };
  const auto first = std::find_if(phases_.begin(), phases_.end(), reaches);
  const auto end = std::find_if(phases_.rbegin(), phases_.rend(), reaches).base();
  return {(first - phases_.begin()) * problem_.channels,
          (end - phases_.begin()) * problem_.channels};
}

int64_t Staging::scratch_floats(int64_t lines) const {
  return ceil_div((lines + (problem_.is_planar() ? 1 : 0)) * line_bytes(), kCacheLine) * kMaxLanes;
}

// Cells that no window covers count as padding, so that whatever they hold cannot reach an output.
Staging::Source Staging::source_of(const std::byte* input, int64_t line, Pair phase,
                                   Range columns) const {
  const auto [height, width] = problem_.input_size;
  const auto [top, left] = problem_.window.pad_begin;
  const int64_t y = line % staged_.input_size[0] * block_[0] + phase[0] - top;
  const auto columns_before = [&](int64_t cell) {
    return std::clamp(steps_below(cell, phase[1], block_[1]), columns.begin, columns.end);
  };
  const Range real{columns_before(left),
                   columns_before(std::min(left + width, reach(problem_, 1)))};
  if (y < 0 || y >= height || y + top >= reach(problem_, 0) || real.size() <= 0) {
    return {input, {columns.end, columns.end}};
  }
  const int64_t image = line / staged_.input_size[0] * height * width;
  const int64_t pixel = y * width + real.begin * block_[1] + phase[1] - left;
  return {input + bytes(problem_.is_planar() ? image * problem_.channels + pixel
                                             : (image + pixel) * problem_.input_pitch),
          real};
}

void Staging::stage_pixels(const std::byte* input, int64_t line, Range columns,
                           std::byte* out) const {
  const Steps steps{staged_.input_pitch, 1};
  const int32_t zero = problem_.zero_point();  // its first byte serves for bytes
  for (const Pair& phase : phases_) {
    const auto [data, real] = source_of(input, line, phase, columns);
    for (const Range padding : {Range{columns.begin, real.begin}, Range{real.end, columns.end}}) {
      copy_(&zero, {0, 0}, out + bytes(padding.begin * steps.row), steps, padding.size(),
            problem_.channels);
    }
    const int64_t pitch = block_[1] * problem_.input_pitch;
    const int64_t joined = pitch == problem_.channels && pitch == steps.row ? real.size() : 1;
    if (real.size() > 0) {
      copy_(data, {pitch, 1}, out + bytes(real.begin * steps.row), steps, real.size() / joined,
            problem_.channels * joined);
    }
    out += bytes(problem_.channels);
  }
}

// Makes a padded row for each staged channel, then turns those rows into pixels.
void Staging::stage_planes(const std::byte* input, int64_t line, Range columns, std::byte* planes,
                           std::byte* out) const {
  const int64_t plane = problem_.input_size[0] * problem_.input_size[1];
  const int64_t count = columns.size();
  std::byte* row = planes;
  std::memset(planes, problem_.zero_point(), bytes(staged_.channels * count));
  for (const Pair& phase : phases_) {
    const auto [data, real] = source_of(input, line, phase, columns);
    copy_(data, {plane, block_[1]}, row + bytes(real.begin - columns.begin), {count, 1},
          problem_.channels, real.size());
    row += bytes(problem_.channels * count);
  }
  copy_(planes, {1, count}, out + bytes(columns.begin * staged_.input_pitch),
        {staged_.input_pitch, 1}, count, staged_.channels);
}

const std::byte* Staging::stage(const std::byte* input, Range lines, Range columns,
                                std::byte* scratch) const {
  for (int64_t line = lines.begin; line < lines.end; ++line) {
    std::byte* out = scratch + (line - lines.begin) * line_bytes();
    if (problem_.is_planar()) {
      stage_planes(input, line, columns, scratch + lines.size() * line_bytes(), out);
    } else {
      stage_pixels(input, line, columns, out);
    }
  }
  return scratch - lines.begin * line_bytes();
}

void Staging::look_ahead(const std::byte* input, Range lines, Lookahead& lookahead) const {
  const auto [height, width] = problem_.input_size;
  const int64_t image = lines.begin / staged_.input_size[0];
  const auto row_of = [&, height = height](int64_t line) {
    const int64_t y =
        (line - image * staged_.input_size[0]) * block_[0] - problem_.window.pad_begin[0];
    return std::clamp<int64_t>(y, 0, height);
  };
  const int64_t first = row_of(lines.begin) * width;
  const int64_t pixels = row_of(lines.end) * width - first;
  if (problem_.is_planar()) {
    lookahead.add(input + bytes(image * height * width * problem_.channels + first), height * width,
                  problem_.channels, pixels, bytes(1));
  } else {
    lookahead.add(input + bytes((image * height * width + first) * problem_.input_pitch),
                  problem_.input_pitch, pixels, problem_.channels, bytes(1));
  }
}

}  // namespace lamina::cpu
