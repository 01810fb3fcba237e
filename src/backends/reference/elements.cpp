#include "backends/reference/elements.h"

#include <bit>
#include <cmath>
#include <limits>

namespace lamina::reference {
namespace {

// A 16-bit IEEE-style float with this many stored digits.
template <int kDigits>
class ShortFloat {
 public:
  explicit ShortFloat(double value) : bits_(std::signbit(value) ? kSign : 0) {
    bits_ |= encode(std::abs(value));
  }

  explicit operator double() const {
    const double magnitude = decode(bits_ & ~kSign);
    return (bits_ & kSign) != 0 ? -magnitude : magnitude;
  }

 private:
  static constexpr int kSign = 1 << 15;
  static constexpr int kOne = 1 << kDigits;  // the implied leading digit
  static constexpr int kInfinity = kSign - kOne;
  static constexpr int kBias = (1 << (14 - kDigits)) - 1;

  static int encode(double magnitude) {
    if (std::isnan(magnitude)) return kInfinity | kOne / 2;
    const int exponent = std::max(std::ilogb(magnitude), 1 - kBias);
    if (exponent > kBias) return kInfinity;
    // Digits that round up to the next power of two carry into the exponent.
    const auto digits = static_cast<int>(std::nearbyint(std::ldexp(magnitude, kDigits - exponent)));
    return (exponent + kBias - 1) * kOne + digits;
  }

  static double decode(int bits) {
    if (bits >= kInfinity) return bits == kInfinity ? INFINITY : NAN;
    if (bits < kOne) return std::ldexp(bits, 1 - kBias - kDigits);
    const int64_t rebiased = bits + int64_t{1023 - kBias} * kOne;
    return std::bit_cast<double>(rebiased << (52 - kDigits));
  }

  uint16_t bits_;
};

// A byte from a file may hold any value, which a bool may not.
class Flag {
 public:
  explicit Flag(double value) : byte_(value != 0 ? 1 : 0) {}
  explicit operator double() const { return byte_ != 0 ? 1 : 0; }

 private:
  uint8_t byte_;
};

template <class To, class From>
To convert(From value) {
  if constexpr (!std::is_arithmetic_v<From>) {
    return convert<To>(static_cast<double>(value));
  } else if constexpr (!std::is_arithmetic_v<To>) {
    return To(static_cast<double>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return value >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class Body>
auto with_element_type(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::f32: return body(std::type_identity<float>{});
    case DType::f64: return body(std::type_identity<double>{});
    case DType::f16: return body(std::type_identity<ShortFloat<10>>{});
    case DType::bf16: return body(std::type_identity<ShortFloat<7>>{});
    case DType::i8: return body(std::type_identity<int8_t>{});
    case DType::u8: return body(std::type_identity<uint8_t>{});
    case DType::i16: return body(std::type_identity<int16_t>{});
    case DType::u16: return body(std::type_identity<uint16_t>{});
    case DType::i32: return body(std::type_identity<int32_t>{});
    case DType::i64: return body(std::type_identity<int64_t>{});
    case DType::boolean: break;
  }
  return body(std::type_identity<Flag>{});
}

}  // namespace

template <class Wide>
Wide ElementReader::get(int64_t index) const {
  return with_element_type(dtype_, [&]<class T>(std::type_identity<T>) {
    return convert<Wide>(reinterpret_cast<const T*>(data_)[index]);
  });
}

template <class Wide>
void ElementWriter::set(int64_t index, Wide value) const {
  with_element_type(dtype_, [&]<class T>(std::type_identity<T>) {
    reinterpret_cast<T*>(data_)[index] = convert<T>(value);
  });
}

template double ElementReader::get(int64_t) const;
template int64_t ElementReader::get(int64_t) const;
template void ElementWriter::set(int64_t, double) const;
template void ElementWriter::set(int64_t, int64_t) const;

int64_t saturate(double value) { return convert<int64_t>(value); }

}  // namespace lamina::reference
