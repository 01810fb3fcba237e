#pragma once

#include "serve/deepdetect/parameters.h"
#include "serve/model.h"

namespace lamina::serve {

struct PicturePlan {
  TensorInfo input;  // with the size that was asked for
  PreprocessOptions options;
};

// `has_own_recipe` is for a snapshot, which keeps the colours that it was trained on.
PicturePlan plan_pictures(const NetworkInfo& network, const std::vector<TensorInfo>& inputs,
                          const InputSettings& settings, bool has_own_recipe);

Preprocessor make_preprocessor(const ServedModel& model, const InputSettings& settings);

}  // namespace lamina::serve
