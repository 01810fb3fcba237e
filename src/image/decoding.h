#pragma once

#include "image/findings.h"

namespace lamina {

// One output, and what is known of the picture that it came from.
struct Evidence {
  Tensor output;  // as float32
  bool was_integer;
  const NamedTensors& outputs;  // all of the run
  const Preprocessor& preprocessor;
  Extent picture;
  Framing framing;
  const DecodeOptions& options;

  bool is_asked_for(Decoding decoding) const { return options.decoding == decoding; }
  std::string label(int64_t index) const;
  // Throws unless there are no labels, or this many.
  void check_classes(int64_t count) const;
  // From the pixels of the model's input to those of the picture.
  Rectangle in_picture(const Rectangle& in_input) const;
};

// Whether the number could be that of a class.
bool is_class(float value);

// Each gives nothing unless the output has a layout that the options allow.
std::optional<Boxes> find_boxes(const Evidence& evidence);
std::optional<Mask> find_mask(const Evidence& evidence);
std::optional<Picture> find_picture(const Evidence& evidence);

}  // namespace lamina
