#pragma once

#include "image/findings.h"
#include "lamina/model.h"
#include "train/solver.h"

// DeepDetect's `parameters`. A call's own lie over those that its service was created with.
namespace lamina::serve {

class Fields;

// Whose habits fill in what a request leaves unsaid. With `own`, the model's files decide.
enum class Library : uint8_t { own, caffe, tensorflow };

struct InputSettings {
  Library library = Library::own;
  PreprocessOptions base;  // the command line's, or a preset
  std::optional<int64_t> width, height, crop_width, crop_height;
  std::optional<std::string> interpolation;
  std::optional<bool> grey, rgb;
  std::vector<float> mean, deviation;
  std::optional<float> scale;
  std::filesystem::path mean_picture;  // the repository's

  bool operator==(const InputSettings&) const = default;
};

struct OutputSettings {
  std::optional<int64_t> best;  // -1 for all
  std::optional<int64_t> best_boxes;
  std::optional<double> threshold;
  bool boxes = false;
  bool mask = false;
  bool binarized = false, bool_binarized = false, string_binarized = false;
  Decoding decoding = Decoding::automatic;
};

struct SolverSettings {
  std::optional<int64_t> iterations, stepsize, iter_size, test_interval, snapshot;
  std::optional<float> base_lr, gamma, power, momentum, weight_decay, rms_decay;
  std::optional<bool> test_initialization;
  std::optional<train::Rule> rule;
  std::optional<train::Policy> policy;
  std::optional<std::vector<int64_t>> stepvalues;
  std::optional<std::string> snapshot_prefix;
};

struct TrainingSettings {
  SolverSettings solver;
  std::optional<int64_t> batch, seed;
  double test_split = 0;
  bool mirror = false;
  bool resume = false;
  std::vector<std::string> measures;
};

struct Parameters {
  InputSettings input;
  OutputSettings output;
  TrainingSettings training;
  std::string extract_layer;
  std::optional<int64_t> classes;
  bool unsupervised = false;
  bool regression = false;
  bool finetuning = false;
  bool gpu = false;  // whether it asks for one
};

// Each takes the fields that bear on its kind of call, and leaves the rest for Fields::finish.
void take_for_creation(Fields& fields, Parameters& parameters);
void take_for_prediction(Fields& fields, Parameters& parameters);
void take_for_training(Fields& fields, Parameters& parameters);

// Moves from the CPU to CUDA if a GPU is asked for. Throws if there is none.
LoadOptions on_device(LoadOptions load, const Parameters& parameters);

}  // namespace lamina::serve
