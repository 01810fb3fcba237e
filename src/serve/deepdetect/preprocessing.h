#pragma once

#include "serve/deepdetect/parameters.h"
#include "serve/model.h"

namespace lamina::serve {

struct PicturePlan {
  TensorInfo input;  // with the size that was asked for
  PreprocessOptions options;
};

// Training takes a mean picture's mean colour in its place.
PicturePlan plan_training_pictures(const NetworkInfo& given, const InputSettings& settings);

Preprocessor make_preprocessor(const ServedModel& model, const InputSettings& settings);

}  // namespace lamina::serve
