#include "backends/cpu/ops/copy_matrix.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ops/copy_matrix.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

template <class Element>
void copy_elements(const void* from, Steps from_steps, void* to, Steps to_steps, int64_t rows,
                   int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const Element* source = static_cast<const Element*>(from) + row * from_steps.row;
    Element* target = static_cast<Element*>(to) + row * to_steps.row;
    if (from_steps.column == 1 && to_steps.column == 1) {
      std::memcpy(target, source, columns * sizeof(Element));
      continue;
    }
    for (int64_t column = 0; column < columns; ++column) {
      std::memcpy(target + column * to_steps.column, source + column * from_steps.column,
                  sizeof(Element));
    }
  }
}

// Rows are contiguous in the target. In the source they are too, or they repeat one value.
void copy_rows(const float* from, Steps steps, float* to, int64_t to_pitch, int64_t rows,
               int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, from += steps.row, to += to_pitch) {
    for (int64_t i = 0; i < columns; i += kLanes) {
      store(steps.column == 0 ? splat(*from) : load(from + i, columns - i), to + i, columns - i);
    }
  }
}

// Takes every second float of each source row. The last vector reads no further than it must.
void copy_even(const float* from, int64_t from_pitch, float* to, int64_t to_pitch, int64_t rows,
               int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, from += from_pitch, to += to_pitch) {
    for (int64_t i = 0; i < columns; i += kLanes) {
      const int64_t left = 2 * (columns - i) - 1;
      Vec even = load(from + 2 * i, left);
#if HWY_TARGET != HWY_SCALAR
      even = hn::ConcatEven(
          kFloats, left > kLanes ? load(from + 2 * i + kLanes, left - kLanes) : zero(), even);
#endif
      store(even, to + i, columns - i);
    }
  }
}

using Square = std::array<Vec, kLanes>;

// Parting even from odd elements rotates the bits of their index by one. Doing so once for each bit
// of a lane's number swaps row and column.
HWY_INLINE void transpose([[maybe_unused]] Square& square) {
#if HWY_TARGET != HWY_SCALAR
  LAMINA_UNROLL for (int64_t bit = 1; bit < kLanes; bit *= 2) {
    Square parted{};
    LAMINA_UNROLL for (int64_t i = 0; i < kLanes / 2; ++i) {
      parted[i] = hn::ConcatEven(kFloats, square[2 * i + 1], square[2 * i]);
      parted[i + kLanes / 2] = hn::ConcatOdd(kFloats, square[2 * i + 1], square[2 * i]);
    }
    LAMINA_UNROLL for (int64_t i = 0; i < kLanes; ++i) square[i] = parted[i];
  }
#endif
}

// In the functions below, columns are contiguous in the source and rows in the target.
HWY_INLINE void transpose_square(const float* from, int64_t from_pitch, float* to, int64_t to_pitch,
                                 int64_t rows, int64_t columns) {
  Square square{};
  LAMINA_UNROLL for (int64_t i = 0; i < kLanes; ++i) {
    square[i] = i < columns ? load(from + i * from_pitch, rows) : zero();
  }
  transpose(square);
  LAMINA_UNROLL for (int64_t i = 0; i < kLanes; ++i) {
    if (i < rows) store(square[i], to + i * to_pitch, columns);
  }
}

void transpose_squares(const float* from, int64_t from_pitch, float* to, int64_t to_pitch,
                       int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; row += kLanes) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      const float* source = from + column * from_pitch + row;
      float* target = to + row * to_pitch + column;
      if (row + kLanes <= rows && column + kLanes <= columns) {
        transpose_square(source, from_pitch, target, to_pitch, kLanes, kLanes);
      } else {
        transpose_square(source, from_pitch, target, to_pitch, rows - row, columns - column);
      }
    }
  }
}

// Weaves two to four planes into pixels. The last vector overlaps the one before it.
template <class Element>
void interleave(const Element* from, int64_t pitch, Element* to, int64_t pixels, int64_t planes) {
  const hn::CappedTag<Element, kLanes> tag;
  for (int64_t next = 0; next < pixels; next += kLanes) {
    const int64_t pixel = std::min(next, pixels - kLanes);
    const auto plane = [&](int index)
                           HWY_ATTR { return hn::LoadU(tag, from + index * pitch + pixel); };
    Element* target = to + pixel * planes;
    if (planes == 2) {
      hn::StoreInterleaved2(plane(0), plane(1), tag, target);
    } else if (planes == 3) {
      hn::StoreInterleaved3(plane(0), plane(1), plane(2), tag, target);
    } else {
      hn::StoreInterleaved4(plane(0), plane(1), plane(2), plane(3), tag, target);
    }
  }
}

void deinterleave(const float* from, float* to, int64_t pitch, int64_t pixels, int64_t planes) {
  for (int64_t next = 0; next < pixels; next += kLanes) {
    const int64_t pixel = std::min(next, pixels - kLanes);
    const float* source = from + pixel * planes;
    std::array<Vec, 4> parts{};
    if (planes == 2) {
      hn::LoadInterleaved2(kFloats, source, parts[0], parts[1]);
    } else if (planes == 3) {
      hn::LoadInterleaved3(kFloats, source, parts[0], parts[1], parts[2]);
    } else {
      hn::LoadInterleaved4(kFloats, source, parts[0], parts[1], parts[2], parts[3]);
    }
    LAMINA_UNROLL for (int64_t plane = 0; plane < 4; ++plane) {
      if (plane < planes) store(parts[plane], to + plane * pitch + pixel);
    }
  }
}

bool is_few(int64_t planes) { return planes >= 2 && planes <= 4; }

void copy_bytes(const void* from, Steps from_steps, void* to, Steps to_steps, int64_t rows,
                int64_t columns) {
  if (is_few(columns) && rows >= kLanes && from_steps.row == 1 && to_steps.column == 1 &&
      to_steps.row == columns) {
    interleave(static_cast<const uint8_t*>(from), from_steps.column, static_cast<uint8_t*>(to),
               rows, columns);
  } else {
    copy_elements<uint8_t>(from, from_steps, to, to_steps, rows, columns);
  }
}

void transpose(const float* from, int64_t from_pitch, float* to, int64_t to_pitch, int64_t rows,
               int64_t columns) {
  if (is_few(columns) && to_pitch == columns && rows >= kLanes) {
    interleave(from, from_pitch, to, rows, columns);
  } else if (is_few(rows) && from_pitch == rows && columns >= kLanes) {
    deinterleave(from, to, to_pitch, columns, rows);
  } else {
    transpose_squares(from, from_pitch, to, to_pitch, rows, columns);
  }
}

// Serves every type of four bytes, since moving floats changes no bit.
void copy_floats(const void* from, Steps from_steps, void* to, Steps to_steps, int64_t rows,
                 int64_t columns) {
  const auto* source = static_cast<const float*>(from);
  auto* target = static_cast<float*>(to);
  if (to_steps.column == 1 && (from_steps.column == 1 || from_steps.column == 0)) {
    copy_rows(source, from_steps, target, to_steps.row, rows, columns);
  } else if (to_steps.column == 1 && from_steps.row == 1) {
    transpose(source, from_steps.column, target, to_steps.row, rows, columns);
  } else if (to_steps.column == 1 && from_steps.column == 2) {
    copy_even(source, from_steps.row, target, to_steps.row, rows, columns);
  } else {
    copy_elements<float>(from, from_steps, to, to_steps, rows, columns);
  }
}

}  // namespace

CopyMatrix matrix_copier(DType dtype) {
  switch (size_of(dtype)) {
    case sizeof(uint8_t): return copy_bytes;
    case sizeof(uint16_t): return copy_elements<uint16_t>;
    case sizeof(uint64_t): return copy_elements<uint64_t>;
    default: return copy_floats;
  }
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(matrix_copier);
CopyMatrix matrix_copier(DType dtype) { return HWY_DYNAMIC_DISPATCH(matrix_copier)(dtype); }

}  // namespace lamina::cpu
#endif
