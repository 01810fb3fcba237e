#pragma once

#include <array>
#include <variant>

#include "image/preprocessor.h"
#include "runtime/session.h"

// What a model's outputs say about one picture: boxes, a mask or a new picture.
namespace lamina {

// In the pixels of the upright picture, before it was resized and cropped.
struct Rectangle {
  double left = 0;
  double top = 0;
  double right = 0;
  double bottom = 0;
};

struct RankedClass {
  int64_t index = 0;
  double score = 0;   // as the network gave it
  std::string label;  // empty without labels
};

struct Box {
  RankedClass what;
  Rectangle where;  // as the network gave it, so it may reach past the picture
};

using Boxes = std::vector<Box>;  // best first

struct Mask {
  Extent extent;
  std::vector<int64_t> classes;    // row by row
  Rectangle where;                 // the part of the picture that it covers
  std::vector<RankedClass> areas;  // largest first, with the share of the cells as the score
};

using Finding = std::variant<std::monostate, Boxes, Mask, Picture>;

// `automatic` takes only the layouts that cannot be mistaken for one another.
enum class Decoding : uint8_t {
  automatic,
  none,
  ssd,
  corners,
  yolov5,
  yolov8,
  ultraface,
  ultraface_raw,
  mask,
  picture
};

inline constexpr std::array kDecodingNames{"auto",   "none",   "ssd",       "corners",
                                           "yolov5", "yolov8", "ultraface", "ultraface-raw",
                                           "mask",   "picture"};

Decoding parse_decoding(std::string_view name);

struct DecodeOptions {
  Decoding decoding = Decoding::automatic;
  std::optional<double>
      min_score;  // of a box; by default 0.25, and none for SSD, which has its own
  std::vector<std::string> labels;
};

// One finding for each output of a run on one picture, whose size was `picture`.
// Throws if a decoding is named and no output has its layout, or if the labels are too few.
std::vector<Finding> decode(const NamedTensors& outputs, const Preprocessor& preprocessor,
                            Extent picture, const DecodeOptions& options);

// A copy of the picture, with a colour for each class, and captions on boxes. Class 0 of a mask
// stays clear.
Picture draw(const Picture& picture, const Boxes& boxes);
Picture draw(const Picture& picture, const Mask& mask);

}  // namespace lamina
