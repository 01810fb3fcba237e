#include "image/resize.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/resize.cpp"
#include <hwy/foreach_target.h>  // before highway.h
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lamina::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Each byte of `out` is a weighted sum of bytes that lie `stride` apart.
template <class D>
HWY_INLINE void blend(D d, const uint8_t* in, size_t stride, const Filter& filter, uint8_t* out) {
  const hn::Rebind<uint8_t, D> bytes;
  auto sum = hn::Set(d, 1 << (kWeightBits - 1));
  for (size_t tap = 0; tap < filter.weights.size(); ++tap) {
    const auto values = hn::PromoteTo(d, hn::LoadU(bytes, in + tap * stride));
    sum = hn::Add(sum, hn::Mul(values, hn::Set(d, filter.weights[tap])));
  }
  hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<kWeightBits>(sum)), bytes, out);
}

// Blends `count` neighbouring pixels, each from taps that lie `step` pixels apart.
template <class D>
HWY_INLINE void blend_run(D d, const Pixel* first, int64_t step, const Filter& filter, size_t count,
                          Pixel* result) {
  const auto* in = reinterpret_cast<const uint8_t*>(first);
  auto* out = reinterpret_cast<uint8_t*>(result);
  const size_t stride = step * sizeof(Pixel);
  const size_t bytes = count * sizeof(Pixel);
  size_t i = 0;
  for (; i + hn::Lanes(d) <= bytes; i += hn::Lanes(d)) blend(d, in + i, stride, filter, out + i);
  for (; i < bytes; ++i) blend(hn::CappedTag<int32_t, 1>(), in + i, stride, filter, out + i);
}

// In both passes, `from` is the part of the picture that the filters cover.
Picture resize_width(const Picture& picture, const Region& from,
                     const std::vector<Filter>& filters) {
  Picture result({from.extent.height, std::ssize(filters)});
  for (int64_t y = 0; y < from.extent.height; ++y) {
    const Pixel* row = picture.row(from.top + y) + from.left;
    Pixel* out = result.row(y);
    for (const Filter& filter : filters) {
      blend_run(hn::CappedTag<int32_t, sizeof(Pixel)>(), row + (filter.first - filters[0].first), 1,
                filter, 1, out++);
    }
  }
  return result;
}

Picture resize_height(const Picture& picture, const Region& from,
                      const std::vector<Filter>& filters) {
  Picture result({std::ssize(filters), from.extent.width});
  int64_t y = 0;
  for (const Filter& filter : filters) {
    const Pixel* row = picture.row(from.top + filter.first - filters[0].first) + from.left;
    blend_run(hn::ScalableTag<int32_t>(), row, picture.extent().width, filter, from.extent.width,
              result.row(y++));
  }
  return result;
}

}  // namespace lamina::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina {

HWY_EXPORT(resize_width);
HWY_EXPORT(resize_height);

Picture resize(const Picture& picture, Extent extent, const Region& region,
               Interpolation interpolation) {
  const auto [height, width] = picture.extent();
  const std::vector<Filter> rows =
      make_filters(height, extent.height, region.top, region.extent.height, interpolation);
  const std::vector<Filter> columns =
      make_filters(width, extent.width, region.left, region.extent.width, interpolation);
  const auto span = [](const std::vector<Filter>& filters) {
    return filters.back().first + std::ssize(filters.back().weights) - filters.front().first;
  };
  const Region covered{rows.front().first, columns.front().first, {span(rows), span(columns)}};

  // Each pass rounds to bytes, so their order shows in the result. This is Pillow 13's choice.
  if (height - extent.height > std::max<int64_t>(2 * (width - extent.width), 0)) {
    const Picture between = HWY_DYNAMIC_DISPATCH(resize_height)(picture, covered, rows);
    return HWY_DYNAMIC_DISPATCH(resize_width)(between, {.extent = between.extent()}, columns);
  }
  const Picture between = HWY_DYNAMIC_DISPATCH(resize_width)(picture, covered, columns);
  return HWY_DYNAMIC_DISPATCH(resize_height)(between, {.extent = between.extent()}, rows);
}

}  // namespace lamina
#endif
