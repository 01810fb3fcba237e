// The tiles of the narrow products. Highway has no target for a CPU with some dot-product
// instructions and not others, so those are assembly, and chosen here.

#include "backends/cpu/conv/tiles.h"
#include "backends/cpu/topology.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/conv/narrow_tiles.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/conv/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

// Keeps the optimiser from regrouping integer sums, which would spill them.
HWY_INLINE Vec settled(Ints sum) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  asm("" : "+v"(sum.raw));
#elif HWY_ARCH_ARM
  asm("" : "+w"(sum.raw));
#endif
  return as_floats(sum);
}

// Multiplies in 16 bits or more, since the instruction for bytes that every CPU has saturates.
struct WideningInt8 {
  static constexpr Product kKind = Product::int8;
  static constexpr std::array kMaxRows{4, kRegisters == 32 ? 6 : 4, 0};

  static HWY_INLINE Vec add_product(Vec sum, Vec a, Vec b) {
    Ints total = as_ints(sum);
#if HWY_TARGET == HWY_SCALAR
    unroll<4>([&](auto byte) LAMINA_INLINE {
      total += hn::And(hn::ShiftRight<8 * byte>(as_ints(a)), hn::Set(kInts, 0xFF)) *
               hn::ShiftRight<24>(hn::ShiftLeft<24 - 8 * byte>(as_ints(b)));
    });
#else
    const hn::Repartition<int16_t, Floats> halves;
    const auto high_bytes = [](auto pairs) LAMINA_INLINE {
      return hn::BitCast(kInts, hn::ShiftRight<8>(pairs));
    };
    const auto weights = hn::BitCast(halves, b);
    total += pair_products(hn::And(as_ints(a), hn::Set(kInts, 0x00FF00FF)),
                           high_bytes(hn::ShiftLeft<8>(weights)));
    total += pair_products(high_bytes(hn::BitCast(hn::RebindToUnsigned<decltype(halves)>(), a)),
                           high_bytes(weights));
#endif
    return settled(total);
  }
};

template <class Arithmetic>
const TileSet* sets_of(int64_t vectors, double rate) {
  constexpr std::array kRows = Arithmetic::kMaxRows;
  static const std::array kSets{make_tile_set<Arithmetic, kRows[0], 1>(rate),
                                make_tile_set<Arithmetic, kRows[1], 2>(rate),
                                make_tile_set<Arithmetic, kRows[2], 3>(rate)};
  return &kSets[vectors - 1];
}

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2

#if HWY_TARGET == HWY_AVX2
struct WideningInt16 {
  static constexpr Product kKind = Product::int16;
  static constexpr std::array kMaxRows{6, 5, 0};

  static HWY_INLINE Vec add_product(Vec sum, Vec a, Vec b) {
    return settled(as_ints(sum) + pair_products(as_ints(a), as_ints(b)));
  }
};
#endif

#undef LAMINA_DOT
#if HWY_TARGET == HWY_AVX3
#define LAMINA_DOT(name) asm(name " %2, %1, %0" : "+v"(total) : "v"(a.raw), "v"(b.raw))
#else
#define LAMINA_DOT(name) asm("%{vex%} " name " %2, %1, %0" : "+x"(total) : "x"(a.raw), "x"(b.raw))
#endif

template <Product Kind>
struct Dot {
  static constexpr Product kKind = Kind;
  static constexpr std::array kMaxRows =
      kRegisters == 32 ? std::array{8, 8, is_mixed(Kind) ? 6 : 8} : std::array{6, 6, 0};

  static HWY_INLINE Vec add_product(Vec sum, Vec a, Vec b) {
    auto total = sum.raw;
    if constexpr (Kind == Product::bf16) {
      LAMINA_DOT("vdpbf16ps");
    } else if constexpr (Kind == Product::int8) {
      LAMINA_DOT("vpdpbusd");
    } else {
      LAMINA_DOT("vpdpwssd");
    }
    return {total};
  }

  static HWY_INLINE Vec add_triple(Vec sum, const float& a0, const float& a1, const float& a2,
                                   Vec b0, Vec b1, Vec b2) {
    auto total = sum.raw;
    decltype(total) left;
    decltype(total) right;
    asm("vpaddw %3, %6, %1\n vpaddw %4, %7, %2\n vpdpwssd %5, %8, %0\n vpdpwssd %1, %2, %0"
        : "+v"(total), "=&v"(left), "=&v"(right)
        : "v"(splat(a0).raw), "v"(splat(a1).raw), "v"(splat(a2).raw), "v"(b1.raw), "v"(b0.raw),
          "v"(b2.raw));
    return {total};
  }
};

#endif

#if HWY_ARCH_ARM && HWY_TARGET != HWY_SCALAR

// The instruction takes two signed operands, so rows lose 128.
struct SignedDot {
  static constexpr Product kKind = Product::int8;
  static constexpr std::array kMaxRows{8, 8, 8};
  static constexpr int32_t kRowOffset = 128;

  static HWY_INLINE Vec add_product(Vec sum, Vec a, Vec b) {
    const auto lowered = hn::Xor(hn::BitCast(kBytes, a), hn::Set(kBytes, kRowOffset));
    asm(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(lowered.raw), "w"(b.raw));
    return sum;
  }
};

#endif

// Null if the CPU has no such product.
const TileSet* find_narrow_set(Product product, int64_t vectors) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  const DotProducts& has = dot_products();
  const bool vnni = HWY_TARGET == HWY_AVX3 ? has.avx512_vnni : has.avx_vnni;
  if (product == Product::int8 && vnni) return sets_of<Dot<Product::int8>>(vectors, 4);
  if (product == Product::int16 && vnni) return sets_of<Dot<Product::int16>>(vectors, 2);
#endif
#if HWY_TARGET == HWY_AVX2
  if (product == Product::int16) return sets_of<WideningInt16>(vectors, 1.5);
#endif
#if HWY_TARGET == HWY_AVX3
  if (product == Product::int16_mixed && vnni)
    return sets_of<Dot<Product::int16_mixed>>(vectors, 2);
  if (product == Product::bf16 && has.avx512_bf16) return sets_of<Dot<Product::bf16>>(vectors, 2);
#endif
#if HWY_ARCH_ARM && HWY_TARGET != HWY_SCALAR
  if (product == Product::int8 && dot_products().neon_dot) return sets_of<SignedDot>(vectors, 4);
#endif
  return product == Product::int8 ? sets_of<WideningInt8>(vectors, 1.5) : nullptr;
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(find_narrow_set);

const TileSet& narrow_tile_set(Product product, int64_t vectors) {
  static constexpr TileSet kNone;
  const TileSet* set = dot_products().amx ? matrix_tile_set(product, vectors) : nullptr;
  if (set == nullptr) set = HWY_DYNAMIC_DISPATCH(find_narrow_set)(product, vectors);
  return set != nullptr ? *set : kNone;
}

}  // namespace lamina::cpu
#endif
