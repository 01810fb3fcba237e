#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "runtime/session.h"

namespace lamina {

struct RankedClass {
  int64_t index = 0;
  double score = 0;   // as the network gave it
  std::string label;  // empty without labels
};

// What a report says of one output of one run.
struct OutputSummary {
  std::string name;
  TensorType type;
  std::filesystem::path file;  // where it was saved, if it was
  std::vector<double> values;  // flat
  bool are_probabilities = false;
  std::vector<std::vector<RankedClass>> top;  // for each row of an output that was ranked
};

struct Ranking {
  int64_t top = 5;
  std::vector<std::string> labels;
};

// With a ranking, outputs that have a score for each class are ranked. Throws if there are labels
// and no output has that many classes.
std::vector<OutputSummary> summarize(const NamedTensors& outputs,
                                     const std::optional<Ranking>& ranking);

}  // namespace lamina
