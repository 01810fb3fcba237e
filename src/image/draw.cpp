#include <fmt/format.h>
#include <stb_easy_font.h>

#include <cmath>
#include <numbers>

#include "image/findings.h"

namespace lamina {
namespace {

// Hues a golden angle apart, so that classes with near numbers look unlike.
Pixel colour_of(int64_t index) {
  const double hue = std::fmod(static_cast<double>(index) / std::numbers::phi + 0.7, 1) * 6;
  const auto level = [&](double peak) {
    const double distance = std::abs(std::remainder(hue - peak, 6));
    return static_cast<uint8_t>(255 * std::clamp(2 - distance, 0.0, 1.0));
  };
  return {level(0), level(2), level(4), 0};
}

Picture copy_of(const Picture& picture) {
  Picture copy(picture.extent());
  std::copy_n(picture.row(0), copy.pixels().size(), copy.row(0));
  return copy;
}

// The nearest edge between pixels, from 0 to `size`.
int64_t edge_at(double place, int64_t size) {
  return place > 0 ? std::llround(std::min(place, static_cast<double>(size))) : 0;
}

struct Edges {
  int64_t left, top, right, bottom;
};

Edges edges_of(const Rectangle& where, Extent extent) {
  return {edge_at(where.left, extent.width), edge_at(where.top, extent.height),
          edge_at(where.right, extent.width), edge_at(where.bottom, extent.height)};
}

void outline(Picture& picture, const Edges& edges, int64_t thickness, Pixel colour) {
  const auto [left, top, right, bottom] = edges;
  for (int64_t y = top; y < bottom && left < right; ++y) {
    const bool is_across = y < top + thickness || y >= bottom - thickness;
    const int64_t run = is_across ? right - left : std::min(thickness, right - left);
    std::fill_n(picture.row(y) + left, run, colour);
    std::fill_n(picture.row(y) + right - run, run, colour);
  }
}

// The font has only ASCII, so a class with any other name goes by its number.
std::string caption_of(const RankedClass& what) {
  constexpr size_t kMaxLetters = 32;
  const std::string name = what.label.substr(0, std::min(what.label.find(','), kMaxLetters));
  const auto is_in_font = [](char letter) { return letter >= ' ' && letter <= '~'; };
  const bool is_named = !name.empty() && std::all_of(name.begin(), name.end(), is_in_font);
  return fmt::format("{} {:.2f}", is_named ? name : std::to_string(what.index), what.score);
}

// On a strip above the box, or inside it where there is no room. `dot` is the font's pixel.
void write_caption(Picture& picture, const Edges& box, std::string text, int64_t dot,
                   Pixel colour) {
  struct Vertex {
    float x, y, z;
    Pixel colour;
  };
  constexpr int kHeight = 12;
  constexpr size_t kMaxStrokesInLetter = 16;
  const int width = stb_easy_font_width(text.data()) + 3;
  const int64_t left =
      std::max<int64_t>(std::min(box.left, picture.extent().width - width * dot), 0);
  const int64_t top = box.top >= kHeight * dot ? box.top - kHeight * dot : box.top;
  const auto fill = [&](const Vertex& from, const Vertex& to, Pixel with) {
    const auto place = [&](int64_t origin, double dots) {
      return static_cast<double>(origin) + dots * static_cast<double>(dot);
    };
    const Rectangle where{place(left, from.x), place(top, from.y), place(left, to.x),
                          place(top, to.y)};
    outline(picture, edges_of(where, picture.extent()), kHeight * dot, with);
  };
  fill({}, {static_cast<float>(width), kHeight}, colour);
  const uint8_t ink = colour.red + 2 * colour.green > 300 ? 0 : 255;
  std::vector<std::array<Vertex, 4>> strokes(text.size() * kMaxStrokesInLetter);
  strokes.resize(stb_easy_font_print(2, 2, text.data(), nullptr, strokes.data(),
                                     static_cast<int>(std::span(strokes).size_bytes())));
  for (const auto& corners : strokes) fill(corners[0], corners[2], {ink, ink, ink, 0});
}

// Which of `count` cells between `low` and `high` holds the centre of a pixel.
int64_t cell_at(int64_t pixel, double low, double high, int64_t count) {
  const double share = (static_cast<double>(pixel) + 0.5 - low) / (high - low);
  return std::clamp<int64_t>(static_cast<int64_t>(share * static_cast<double>(count)), 0,
                             count - 1);
}

}  // namespace

Picture draw(const Picture& picture, const Boxes& boxes) {
  Picture drawn = copy_of(picture);
  const Extent extent = picture.extent();
  const int64_t thickness = std::max<int64_t>((extent.height + extent.width) / 500, 2);
  for (size_t rank = boxes.size(); rank-- > 0;) {  // the best lies on top
    const auto& [what, where] = boxes[rank];
    const Edges edges = edges_of(where, extent);
    if (edges.left >= edges.right || edges.top >= edges.bottom) continue;
    outline(drawn, edges, thickness, colour_of(what.index));
    write_caption(drawn, edges, caption_of(what), thickness / 2, colour_of(what.index));
  }
  return drawn;
}

Picture draw(const Picture& picture, const Mask& mask) {
  Picture drawn = copy_of(picture);
  std::map<int64_t, Pixel> colours;
  for (const RankedClass& area : mask.areas) colours[area.index] = colour_of(area.index);
  const auto [left, top, right, bottom] = edges_of(mask.where, picture.extent());
  const auto mix = [](uint8_t a, uint8_t b) { return static_cast<uint8_t>((a + b) / 2); };
  for (int64_t y = top; y < bottom; ++y) {
    const int64_t row = cell_at(y, mask.where.top, mask.where.bottom, mask.extent.height);
    for (int64_t x = left; x < right; ++x) {
      const int64_t column = cell_at(x, mask.where.left, mask.where.right, mask.extent.width);
      const int64_t index = mask.classes[row * mask.extent.width + column];
      if (index == 0) continue;
      const Pixel tint = colours[index];
      Pixel& pixel = drawn.row(y)[x];
      pixel = {mix(pixel.red, tint.red), mix(pixel.green, tint.green), mix(pixel.blue, tint.blue),
               0};
    }
  }
  return drawn;
}

}  // namespace lamina
