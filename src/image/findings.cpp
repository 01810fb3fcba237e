#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "backends/reference/evaluate.h"
#include "core/error.h"
#include "image/decoding.h"

namespace lamina {
namespace {

Finding find(const Evidence& evidence) {
  if (auto boxes = find_boxes(evidence)) return std::move(*boxes);
  if (auto mask = find_mask(evidence)) return std::move(*mask);
  if (auto picture = find_picture(evidence)) return std::move(*picture);
  return {};
}

// In the order of Decoding, for messages.
constexpr std::array<const char*, kDecodingNames.size()> kLayouts{
    "",
    "",
    "1x1xBOXESx7",
    "1xBOXESx6",
    "1xBOXESx(5 + classes)",
    "1x(4 + classes)xBOXES",
    "1xBOXESx4, and one of 1xBOXESx2",
    "1xPRIORSx4, and one of 1xPRIORSx2",
    "1xCLASSESxHxW, or 1xHxW of integers",
    "1xCxHxW with the input's channels"};

}  // namespace

Decoding parse_decoding(std::string_view name) {
  const auto* found = std::find(kDecodingNames.begin(), kDecodingNames.end(), name);
  if (found == kDecodingNames.end()) {
    fail("the decoding is '{}', expected one of {}", name, fmt::join(kDecodingNames, ", "));
  }
  return static_cast<Decoding>(found - kDecodingNames.begin());
}

bool is_class(float value) { return value >= 0 && value < 0x1p24F && value == std::floor(value); }

std::string Evidence::label(int64_t index) const {
  if (options.labels.empty()) return {};
  if (index >= std::ssize(options.labels)) {
    fail("there are {} labels, but class {} was found; the first label names class 0",
         options.labels.size(), index);
  }
  return options.labels[index];
}

void Evidence::check_classes(int64_t count) const {
  if (!options.labels.empty() && std::ssize(options.labels) != count) {
    fail("there are {} labels, but the output has {} classes", options.labels.size(), count);
  }
}

Rectangle Evidence::in_picture(const Rectangle& in_input) const {
  const auto undo = [](double place, int64_t margin, int64_t resized, int64_t original) {
    return (place + static_cast<double>(margin)) * static_cast<double>(original) /
           static_cast<double>(resized);
  };
  const auto across = [&](double x) {
    return undo(x, framing.region.left, framing.resized.width, picture.width);
  };
  const auto down = [&](double y) {
    return undo(y, framing.region.top, framing.resized.height, picture.height);
  };
  return {across(in_input.left), down(in_input.top), across(in_input.right), down(in_input.bottom)};
}

std::vector<Finding> decode(const NamedTensors& outputs, const Preprocessor& preprocessor,
                            Extent picture, const DecodeOptions& options) {
  std::vector<Finding> findings;
  bool is_satisfied = options.decoding == Decoding::automatic || options.decoding == Decoding::none;
  std::string shapes;
  for (const auto& [name, tensor] : outputs) {
    const Evidence evidence{
        tensor.dtype() == DType::f32 ? tensor : reference::evaluate(Cast{DType::f32}, {tensor})[0],
        !is_floating(tensor.dtype()),
        outputs,
        preprocessor,
        picture,
        preprocessor.framing(picture),
        options};
    findings.push_back(
        with_context(fmt::format("output '{}'", name), [&] { return find(evidence); }));
    is_satisfied = is_satisfied || !std::holds_alternative<std::monostate>(findings.back());
    shapes += fmt::format("; '{}' is {}", name, to_string(tensor.shape()));
  }
  if (!is_satisfied) {
    const auto kind = static_cast<size_t>(options.decoding);
    fail("decoding as {} needs an output of {}{}", kDecodingNames[kind], kLayouts[kind], shapes);
  }
  return findings;
}

}  // namespace lamina
