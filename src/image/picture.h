#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "lamina/tensor.h"

namespace lamina {

struct Extent {
  int64_t height = 0;
  int64_t width = 0;

  bool operator==(const Extent&) const = default;
};

std::string to_string(Extent extent);  // "HEIGHTxWIDTH", in the order of a tensor's shape

// The fourth byte means nothing. It makes a pixel one word to move and one vector to filter.
struct Pixel {
  uint8_t red, green, blue, unused;
};

// Rows from top to bottom, with no gap between them. Copies share their pixels.
class Picture {
 public:
  // Leaves the pixels unset. Throws if there are none, or more than any camera gives.
  explicit Picture(Extent extent);

  Extent extent() const { return {bytes_.shape()[0], bytes_.shape()[1]}; }
  const Pixel* row(int64_t y) const { return pixels_ + y * bytes_.shape()[1]; }
  Pixel* row(int64_t y) { return pixels_ + y * bytes_.shape()[1]; }
  std::span<Pixel> pixels() { return {pixels_, bytes_.byte_size() / sizeof(Pixel)}; }

 private:
  Tensor bytes_;
  Pixel* pixels_;
};

// A JPEG, PNG or WebP, told apart by content, turned upright as its EXIF data says. As in PyTorch's
// and Caffe's loaders, transparency and colour profiles are dropped and 16 bits are cut to 8.
Picture decode_picture(std::string_view bytes);
Picture read_picture(const std::filesystem::path& path);

// Lowers the most pixels that a picture may have in this process.
void limit_pixels(int64_t count);

std::string encode_png(const Picture& picture);

}  // namespace lamina
