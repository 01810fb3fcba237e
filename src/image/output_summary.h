#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "image/findings.h"

namespace lamina {

// What a report says of one output of one run.
struct OutputSummary {
  std::string name;
  TensorType type;
  std::filesystem::path file;  // where it was saved, if it was
  std::vector<double> values;  // flat
  bool are_probabilities = false;
  std::vector<std::vector<RankedClass>> top;  // for each row of an output that was ranked
  Finding finding;
  std::filesystem::path picture_file;  // where the finding was drawn, if it was
};

struct Ranking {
  int64_t top = 5;
  std::vector<std::string> labels;
};

// The elements of a tensor of any type, flat.
std::vector<double> values_of(const Tensor& tensor);

// With a ranking, outputs that have a score for each class are ranked. `findings` is empty, or has
// one for each output. Throws if there are labels, and neither a finding nor an output with that
// many classes.
std::vector<OutputSummary> summarize(const NamedTensors& outputs,
                                     const std::optional<Ranking>& ranking,
                                     std::vector<Finding> findings = {});

}  // namespace lamina
