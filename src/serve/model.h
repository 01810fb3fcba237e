#pragma once

#include "serve/batcher.h"

namespace lamina::serve {

// One loaded network, which all of a service's requests share.
struct ServedModel {
  // The options' batch is the most jobs that share a run.
  ServedModel(const std::string& file, const LoadOptions& options);

  // Plans for inputs of these shapes with a batch of one, and packs the weights. Call it before
  // the model is shared.
  void warm_up(std::vector<Shape> shapes);

  // A class's number stands for its name where there are no labels.
  std::string label(int64_t index) const;

  Session session;
  Batcher batcher;
  std::vector<std::string> labels;
  bool has_own_recipe;  // for pictures, as a snapshot has

  int64_t least_batch = 1;  // more, if the layers allow only the batch that the file declares
  std::vector<TensorInfo> results;  // empty if the size of the inputs is open
  bool ends_in_probabilities = false;
  int64_t parameters = 0;
  int64_t flops = 0;  // for one input
  int64_t planned_bytes = 0;
};

}  // namespace lamina::serve
