#include "image/resize.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/resize.cpp"
#include <hwy/foreach_target.h>  // before highway.h
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lamina::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Each byte of `out` is a weighted sum of `taps` bytes that lie `stride` apart.
template <class D>
HWY_INLINE void blend(D d, const uint8_t* in, int64_t stride, const int32_t* weights, int64_t taps,
                      uint8_t* out) {
  const hn::Rebind<uint8_t, D> bytes;
  auto sum = hn::Set(d, 1 << (kWeightBits - 1));
  for (int64_t tap = 0; tap < taps; ++tap) {
    const auto values = hn::PromoteTo(d, hn::LoadU(bytes, in + tap * stride));
    sum = hn::Add(sum, hn::Mul(values, hn::Set(d, weights[tap])));
  }
  hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<kWeightBits>(sum)), bytes, out);
}

// Blends `count` neighbouring bytes, with vectors of the type D and then one at a time.
template <class D>
HWY_INLINE void blend_run(D d, const Pixel* first, int64_t stride, const Filter& filter,
                          size_t count, Pixel* result) {
  const auto* in = reinterpret_cast<const uint8_t*>(first);
  auto* out = reinterpret_cast<uint8_t*>(result);
  const int64_t taps = std::ssize(filter.weights);
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    blend(d, in + i, stride, filter.weights.data(), taps, out + i);
  }
  for (; i < count; ++i) {
    blend(hn::CappedTag<int32_t, 1>(), in + i, stride, filter.weights.data(), taps, out + i);
  }
}

void filter_along_row(const Pixel* row, const std::vector<Filter>& filters, Pixel* out) {
  for (const Filter& filter : filters) {
    blend_run(hn::CappedTag<int32_t, sizeof(Pixel)>(), row + filter.first, sizeof(Pixel), filter,
              sizeof(Pixel), out++);
  }
}

void filter_across_rows(const Pixel* first_row, int64_t width, const Filter& filter, Pixel* out) {
  const auto row_bytes = static_cast<int64_t>(width * sizeof(Pixel));
  blend_run(hn::ScalableTag<int32_t>(), first_row, row_bytes, filter, row_bytes, out);
}

}  // namespace lamina::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina {

HWY_EXPORT(filter_along_row);
HWY_EXPORT(filter_across_rows);

Picture resize(const Picture& picture, Extent extent, const Region& region,
               Interpolation interpolation) {
  Picture result(region.extent);
  const auto [height, width] = region.extent;
  const std::vector<Filter> columns =
      make_filters(picture.extent().width, extent.width, region.left, width, interpolation);
  const std::vector<Filter> rows =
      make_filters(picture.extent().height, extent.height, region.top, height, interpolation);

  const int64_t top = rows.front().first;
  Picture narrowed({rows.back().first + std::ssize(rows.back().weights) - top, width});
  for (int64_t y = 0; y < narrowed.extent().height; ++y) {
    HWY_DYNAMIC_DISPATCH(filter_along_row)(picture.row(top + y), columns, narrowed.row(y));
  }
  for (int64_t y = 0; y < height; ++y) {
    const Pixel* first_row = narrowed.row(rows[y].first - top);
    HWY_DYNAMIC_DISPATCH(filter_across_rows)(first_row, width, rows[y], result.row(y));
  }
  return result;
}

}  // namespace lamina
#endif
