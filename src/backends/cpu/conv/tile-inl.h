// The register tile of every product. `Arithmetic` has the product's `kKind`, and the functions
//   add_product(sum, a, b): sum + a b
//   add_triple(sum, a0, a1, a2, b0, b1, b2): sum + (a0 + b1)(a1 + b0) + a2 b2, if it is mixed.
#if defined(LAMINA_CPU_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_TILE_INL_H
#undef LAMINA_CPU_TILE_INL_H
#else
#define LAMINA_CPU_TILE_INL_H
#endif

#include "backends/cpu/conv/epilogue-inl.h"
#include "backends/cpu/conv/tiles.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

// A pointer into each row of a tile.
template <int Rows>
class RowCursor {
 public:
  HWY_INLINE RowCursor(const float* first, int64_t pitch) {
    unroll<Rows>([&](int row) LAMINA_INLINE { rows_[row] = first + row * pitch; });
  }

  HWY_INLINE const float& at(int row, int k) const { return rows_[row][k]; }
  HWY_INLINE void advance(int64_t count) {
    unroll<Rows>([&](int row) LAMINA_INLINE {
      const float* next = rows_[row] + count;
      asm("" : "+r"(next));  // or the optimiser makes an offset for each entry, and spills them
      rows_[row] = next;
    });
  }

 private:
  std::array<const float*, Rows> rows_;
};

// The rows of a panel's weights, in order or as a list picks them.
template <int Vectors, bool Picks>
class PanelCursor {
 public:
  static constexpr int64_t kWidth = Vectors * kLanes;

  HWY_INLINE explicit PanelCursor(const Tiles& tiles)
      : row_(tiles.panel + kPanelHeaderRows * kWidth),
        end_(row_ + tiles.depth * kWidth),
        pick_(tiles.picks),
        last_pick_(Picks ? pick_ + tiles.depth : nullptr) {}

  HWY_INLINE const float* at(int k) const {
    if constexpr (!Picks) return row_ + k * kWidth;
    return reinterpret_cast<const float*>(reinterpret_cast<const char*>(row_) +
                                          int64_t{pick_[k]} * Vectors);
  }
  HWY_INLINE bool has(int64_t count) const {
    return Picks ? pick_ != last_pick_ : row_ + count * kWidth <= end_;
  }
  HWY_INLINE void advance(int64_t count) {
    if constexpr (Picks) {
      pick_ += count;
    } else {
      row_ += count * kWidth;
    }
  }

 private:
  const float* row_;
  const float* end_;
  const int32_t* pick_;
  const int32_t* last_pick_;
};

// The sums of one tile, which live in registers.
template <class Arithmetic, int Rows, int Vectors, bool Picks>
class Tile {
 public:
  HWY_INLINE Tile(Tiles& tiles, int64_t row) : tiles_(tiles), row_(row) {
    unroll<Vectors>([&](int v) LAMINA_INLINE { column_terms_[v] = zero(); });
    const Row terms = Picks ? column_terms_ : load_row(tiles.panel);
    each([&](int r, int v, Vec& sum) LAMINA_INLINE {
      if constexpr (!kMixed) {
        sum = kKind == Product::int8 ? terms[v] : zero();
      } else if constexpr (is_integer(kKind)) {
        sum = as_floats(as_ints(terms[v]) - as_ints(splat(tiles.terms[row + r])));
      } else {
        sum = terms[v] - splat(tiles.terms[row + r]);
      }
    });
  }

  HWY_INLINE void accumulate() {
    RowCursor<Rows> a(tiles_.rows + row_ * tiles_.pitch, tiles_.pitch);
    Panel b(tiles_);
    Lookahead::Walk& walk = tiles_.lookahead->walk();
    const char* activations = walk.next;
    const char* weights = tiles_.prefetch.next;
    for (; b.has(kMixedPeriod); a.advance(kMixedPeriod), b.advance(kMixedPeriod)) {
      fetch(activations);
      fetch(activations + kCacheLine);
      activations += walk.step;
      weights = fetch_weights(weights);
      if constexpr (!kMixed) {
        LAMINA_UNROLL for (int k = 0; k < kMixedPeriod; ++k) add_single(a, b, k);
      } else {
        add_mixed(a, b, 0, 4);
        add_mixed(a, b, 2, 5);
      }
    }
    walk.next = activations;
    tiles_.prefetch.next = weights;
    if constexpr (!Picks) {
      for (; b.has(1); a.advance(1), b.advance(1)) add_single(a, b, 0);
    } else if constexpr (kMixed) {
      each([&](int, int v, Vec& sum) LAMINA_INLINE { sum -= column_terms_[v]; });
    }
  }

  template <bool Quantized>
  HWY_INLINE void send_to_targets() {
    const Row column_scales = load_row(tiles_.panel + Panel::kWidth);
    const float* row_scales = tiles_.scales + row_;
    unroll<Vectors>([&](int v) LAMINA_INLINE {
      finish_as<Quantized, Rows>(
          tiles_.targets[v], Rows, tiles_.pixel + row_, 1, [&](int r, Vec bias) LAMINA_INLINE {
            if (Quantized) return hn::MulAdd(real(sums_[r][v]), column_scales[v], bias);
            return hn::MulAdd(real(sums_[r][v]) * column_scales[v], splat(row_scales[r]), bias);
          });
    });
  }

  template <bool Adds>
  HWY_INLINE void write_products() {
    const Row column_scales = load_row(tiles_.panel + Panel::kWidth);
    const float* row_scales = is_narrow(kKind) ? tiles_.scales + row_ : nullptr;
    const int64_t pitch = tiles_.pitch;
    float* const first = tiles_.products + row_ * pitch;
    each([&](int r, int v, Vec& sum) LAMINA_INLINE {
      float* to = first + r * pitch + v * kLanes;
      const Vec value = is_narrow(kKind) ? real(sum) * splat(row_scales[r]) : sum;
      store(Adds ? hn::MulAdd(value, column_scales[v], load(to)) : value * column_scales[v], to);
    });
  }

 private:
  using Row = std::array<Vec, Vectors>;
  using Panel = PanelCursor<Vectors, Picks>;

  static constexpr Product kKind = Arithmetic::kKind;
  static constexpr bool kMixed = is_mixed(kKind);

  static HWY_INLINE Vec real(Vec sum) {
    return is_integer(kKind) ? hn::ConvertTo(kFloats, as_ints(sum)) : sum;
  }

  static HWY_INLINE void fetch(const char* address) { __builtin_prefetch(address, 0, 2); }

  HWY_INLINE const char* fetch_weights(const char* next) const {
    const int64_t step = tiles_.prefetch.step;
    unroll<Prefetch::kLeastLines>([&](int line) LAMINA_INLINE { fetch(next + line * step); });
    next += Prefetch::kLeastLines * step;
    if (HWY_UNLIKELY(tiles_.prefetch.lines > Prefetch::kLeastLines)) {
      for (int64_t line = tiles_.prefetch.lines; line > Prefetch::kLeastLines; --line, next += step)
        fetch(next);
    }
    return next;
  }

  static HWY_INLINE Row load_row(const float* data) {
    Row row{};
    unroll<Vectors>([&](int v) LAMINA_INLINE { row[v] = load(data + v * kLanes); });
    return row;
  }

  template <class Body>
  HWY_INLINE void each(const Body& body) {
    unroll<Rows * Vectors>([&](int i) LAMINA_INLINE {
      body(i / Vectors, i % Vectors, sums_[i / Vectors][i % Vectors]);
    });
  }

  HWY_INLINE void add_single(const RowCursor<Rows>& a, const Panel& panel, int k) {
    const Row b = load_row(panel.at(k));
    each([&](int r, int v, Vec& sum)
             LAMINA_INLINE { sum = Arithmetic::add_product(sum, splat(a.at(r, k)), b[v]); });
  }

  // The pair at `k`, and the single term at `single`.
  HWY_INLINE void add_mixed(const RowCursor<Rows>& a, const Panel& panel, int k, int single) {
    const Row b0 = load_row(panel.at(k));
    const Row b1 = load_row(panel.at(k + 1));
    if constexpr (Picks) {
      unroll<Vectors>([&](int v) LAMINA_INLINE {
        column_terms_[v] = hn::MulAdd(b0[v], b1[v], column_terms_[v]);
      });
    }
    if constexpr (kRegisters == 32) {
      const Row b2 = load_row(panel.at(single));
      each([&](int r, int v, Vec& sum) LAMINA_INLINE {
        sum = Arithmetic::add_triple(sum, a.at(r, k), a.at(r, k + 1), a.at(r, single), b0[v], b1[v],
                                     b2[v]);
      });
    } else {
      each([&](int r, int v, Vec& sum) LAMINA_INLINE {
        sum = hn::MulAdd(splat(a.at(r, k)) + b1[v], splat(a.at(r, k + 1)) + b0[v], sum);
      });
      add_single(a, panel, single);
    }
  }

  Tiles& tiles_;
  int64_t row_;
  std::array<Row, Rows> sums_{};
  Row column_terms_{};  // picked rows pair up anew, so the panel's own terms do not serve
};

HWY_INLINE void fetch_outputs(const Target& target, int64_t pixel, int rows, bool quantized) {
  const int64_t pitch = target.pitch * (quantized ? target.form->out_bytes() : 4);
  LAMINA_UNROLL for (int r = 0; r < rows; ++r) {
    __builtin_prefetch(bytes_after(target.out, (pixel + r) * pitch), 1);
  }
  if (target.addend == nullptr || target.addend == target.out) return;
  const int64_t addend_pitch = target.addend_pitch * (quantized ? target.form->addend_bytes() : 4);
  LAMINA_UNROLL for (int r = 0; r < rows; ++r) {
    __builtin_prefetch(bytes_after(target.addend, (pixel + r) * addend_pitch));
  }
}

template <class Arithmetic, int Rows, int Vectors, bool Picks>
void multiply_tiles(Tiles& tiles) {
  constexpr bool kOnlyDirect =
      Picks || Arithmetic::kKind == Product::int8 || Arithmetic::kKind == Product::bf16;
  // Bytes that come from a quantised tensor have no scales of their own.
  const bool quantized = Arithmetic::kKind == Product::int8 && tiles.scales == nullptr;
  for (int64_t row = tiles.range.begin; row < tiles.range.end; row += Rows) {
    if (tiles.cold_targets) {
      for (int v = 0; v < Vectors; ++v) {
        fetch_outputs(tiles.targets[v], tiles.pixel + row, Rows, quantized);
      }
    }
    Tile<Arithmetic, Rows, Vectors, Picks> tile(tiles, row);
    tile.accumulate();
    if (quantized) {
      tile.template send_to_targets<true>();
    } else if (kOnlyDirect || tiles.targets != nullptr) {
      tile.template send_to_targets<false>();
    } else if (tiles.adds) {
      tile.template write_products<true>();
    } else {
      tile.template write_products<false>();
    }
  }
}

template <class Arithmetic, int MaxRows, int Vectors, bool Picks = false>
constexpr TileSet make_tile_set(double rate = 1) {
  return [=]<int... Index>(std::integer_sequence<int, Index...>) {
    TileSet set{
        MaxRows, {nullptr, &multiply_tiles<Arithmetic, Index + 1, Vectors, Picks>...}, rate};
    if constexpr (requires { Arithmetic::kRowOffset; }) set.row_offset = Arithmetic::kRowOffset;
    return set;
  }(std::make_integer_sequence<int, MaxRows>());
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
