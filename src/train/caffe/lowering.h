#pragma once

#include "train/caffe/definition.h"

namespace lamina::train {

// Where a phase's parameters get their first values: from the first of these that has them.
struct FirstWeights {
  const Graph* shared = nullptr;
  std::optional<std::filesystem::path> file;
  uint64_t filler_seed = 0;
};

struct LoweredPhase {
  Phase phase;
  std::vector<float> loss_weights;       // by output
  std::vector<Multipliers> multipliers;  // by parameter
  std::vector<std::string> filled;       // the layers that start from their fillers
  std::vector<std::string> zeros;        // those of them that name none for their weights
};

LoweredPhase lower_phase(const Definition& definition, std::optional<int64_t> batch,
                         const FirstWeights& first);

}  // namespace lamina::train
