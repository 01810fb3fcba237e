#pragma once

#include <functional>

#include "image/inputs.h"
#include "image/preprocessor.h"

namespace lamina {

struct PictureResult {
  NamedTensors outputs;  // as for a batch of one
  Extent extent;         // of the picture
  std::string error;     // names the file; empty if all went well
};

// Runs the model on each of the pictures, and reports them in order. They are decoded in parallel
// and batched where the network allows it. A bad picture spoils only its own result.
void run_pictures(const Session& session, const Inputs& inputs, const Preprocessor& preprocessor,
                  const std::function<void(size_t index, const PictureResult&)>& report);

// The batch size that pays for inputs of this many elements each.
int64_t useful_batch(int64_t elements);

// A batch of one that shares the elements of `output`.
Tensor row_of(const Tensor& output, int64_t row, int64_t batch);

// Joins batches of one, which share a shape, and repeats them until there are `batch`.
Tensor stack(const std::vector<Tensor>& items, int64_t batch);

}  // namespace lamina
