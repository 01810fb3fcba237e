#pragma once

#include "backends/gpu/device.h"

// Kernels are written in the C that CUDA and OpenCL 1.2 share. A driver puts these before them:
//   types      uchar, ushort, uint, ulong
//   qualifiers KERNEL(threads), FUNCTION, GLOBAL, SHARED, TABLE, ALIGNED(bytes)
//   arguments  ARGUMENT(name), which declares a pointer to name_t, and BIND(name) before its use
//   the kernel NAME, and SIZES, which declares any sizes that are passed as arguments
//   the grid   GROUP, THREAD, BARRIER, and START, before which a kernel touches no activation
//   functions  as_float, as_uint, half_to_float, float_to_half, and a `maximum` that keeps NaN
namespace lamina::gpu {

using Constants = std::initializer_list<std::pair<std::string_view, int64_t>>;

// The elements that a view reaches, counted from its first.
struct Reach {
  int64_t begin = 0;
  int64_t end = 1;
};
Reach reach(const View& view);

// Writes one kernel. Each thread works on V lanes at once.
class SourceWriter {
 public:
  // Elements are computed as float, or are only moved, as `raw` ones.
  explicit SourceWriter(int64_t lanes, std::optional<DType> raw = std::nullopt);

  // A size may become an argument, so that one program serves many shapes. So no FUNCTION, array
  // bound or #if can use it. `size` makes up a name.
  void sizes(Constants values);
  std::string size(int64_t value);

  void define(Constants constants);
  void define(std::string_view name, std::string_view text);
  void define_float(std::string_view name, float value);
  void define_steps(const Window& window);   // the sizes SH, SW, DH, DW, PH and PW
  void define_window(const Window& window);  // those, KH and KW
  void define_activation(std::string_view name, const Activation& activation);
  void define_slope(std::string_view name, const Activation& activation);  // of x and dy
  void add(std::string_view text) { text_ += text; }

  // Adds an argument, with these for its elements:
  //   name_at(i0, i1, ...), the offset of one, and name_here, the same for the variables so named
  //   name_get(name, at) and name_set(name, at, value)
  //   name_read(name, at, lanes) and name_write(name, at, lanes), for V along `lane_axis`
  void add_argument(std::string_view name, const View& view, int lane_axis, bool aligned);

  // Makes Index wide enough for the view, as an argument does.
  void expect_offsets(const View& view);

  // Declares i0, i1 and so on for `axes`, fastest first, from the number of a cell of `shape`.
  std::string coordinates(std::string_view number, const Shape& shape,
                          const std::vector<int>& axes);

  // `body` declares START itself.
  Source finish(std::string_view body, int64_t groups, int threads) const;

 private:
  int64_t lanes_;
  std::optional<DType> raw_;
  int64_t largest_ = 0;  // offset
  std::string text_;
  std::vector<std::string> arguments_;
  std::vector<std::pair<std::string, int64_t>> sizes_;
};

// The axes of a view from the fastest in memory to the slowest, with those of one cell last.
std::vector<int> memory_order(const View& view);

// A channels-last view as rows of channels.
View as_matrix(const View& pixels);

// The view as if it had the larger `shape`.
View stretched(const View& view, const Shape& shape);

}  // namespace lamina::gpu
