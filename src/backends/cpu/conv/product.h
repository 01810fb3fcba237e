#pragma once

#include <cstdint>
#include <string_view>

namespace lamina::cpu {

// How an inner product is summed.
//
// `mixed` uses the add pipes that some cores have beside their multiply-add pipes. Of every six
// terms it does two plainly, and four as two pairs, by Winograd's identity
//   a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1.
// The last two products depend on one operand each, so their sums (the "terms") are made once for
// each row and column. The identity is accurate only on operands of like size: see balance.h.
//
// The narrow products pack two or four entries into each 32-bit word, which the tiles move as if it
// were a float: see narrow.h.
enum class Product : uint8_t {
  plain,
  mixed,
  mixed_from_memory,  // the same with broadcasts as memory operands, which Zen 4 needs
  bf16,
  int16,
  int16_mixed,  // the identity on whole words, where it is exact
  int8,         // unsigned rows, signed weights
};

constexpr int64_t entries_in_word(Product product) {
  return product < Product::bf16 ? 1 : product == Product::int8 ? 4 : 2;
}

constexpr bool is_narrow(Product product) { return entries_in_word(product) > 1; }
constexpr bool is_integer(Product product) { return product >= Product::int16; }
constexpr bool is_mixed(Product product) {
  return product == Product::mixed || product == Product::mixed_from_memory ||
         product == Product::int16_mixed;
}

constexpr std::string_view number_format(Product product) {
  if (!is_narrow(product)) return "f32";
  return product == Product::bf16 ? "bf16" : product == Product::int8 ? "int8" : "int16";
}

}  // namespace lamina::cpu
