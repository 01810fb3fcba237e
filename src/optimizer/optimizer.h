#pragma once

#include "image/preprocess_options.h"
#include "optimizer/quantizer.h"
#include "profile/page.h"

// Writes a model of any format as standard ONNX, simplified and perhaps quantised.
namespace lamina::optimizer {

struct Options {
  std::filesystem::path output;
  bool overwrite = false;   // lets the output be the model itself
  bool free_batch = false;  // these two free axes that the model or the load options fix
  bool free_size = false;
  std::optional<Mode> mode;
  std::optional<std::filesystem::path> calibration;
  std::optional<double> max_error;
  std::optional<std::filesystem::path> labels;
  PreprocessOptions preprocess;
};

struct Result {
  std::vector<TensorInfo> inputs;
  int64_t bytes = 0;
  size_t source_layers = 0;
  size_t nodes = 0;
  double copy_error = 0;  // of the float copy against the original
  std::string preprocessing;
  size_t labels = 0;
  std::vector<std::string> warnings;

  // Of a quantised model.
  struct Cost {
    size_t files = 0;  // for calibration; without any, errors are on seeded input
    size_t quantized_layers = 0;
    std::vector<std::string> float_layers;
    double error = 0;
    int64_t batch = 1;  // of the rows' times
    std::vector<LayerRecord> rows;
  };
  std::optional<Cost> cost;
};

// Nothing is written unless the result has been read back and checked.
Result optimize_model(const std::string& model, const LoadOptions& load, const Options& options);

Page report(const Result& result, const Options& options);

}  // namespace lamina::optimizer
