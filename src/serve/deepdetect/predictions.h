#pragma once

#include "serve/deepdetect/parameters.h"
#include "serve/fields.h"
#include "serve/model.h"

namespace lamina::serve {

// Puts outputs in DeepDetect's form: classes, boxes, a mask or features.
class PredictionWriter {
 public:
  // `budget` is how many more values the answer may hold.
  PredictionWriter(const ServedModel& model, const Preprocessor& preprocessor,
                   const Parameters& parameters, int64_t& budget)
      : model_(model),
        preprocessor_(preprocessor),
        parameters_(parameters),
        output_(parameters.output),
        budget_(budget) {}

  // For the outputs of one picture, which had this size.
  Json write(const NamedTensors& outputs, Extent picture) const;

 private:
  Json features(const Tensor& tensor) const;
  Json classes(const Tensor& tensor) const;
  Json boxes(const Boxes& found, Extent picture) const;
  Json mask(const Mask& found, Extent picture) const;
  void spend(int64_t values) const;

  const ServedModel& model_;
  const Preprocessor& preprocessor_;
  const Parameters& parameters_;
  const OutputSettings& output_;
  int64_t& budget_;
};

// DeepDetect's `mltype`. The model may be null.
std::string task_of(const Parameters& parameters, const ServedModel* model);

// Marks the list's last entry, as DeepDetect does for its templates.
void mark_last(Json& list);

}  // namespace lamina::serve
