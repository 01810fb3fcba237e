#pragma once

#include <future>
#include <vector>

#include "lamina/tensor.h"
#include "train/group.h"

namespace lamina::train {

// Sums adjacent tensors over a group while later ones are still being computed. It serves one pass.
//
// Tensors go out in buckets, whose bounds follow from their sizes alone. So all processes make the
// same calls, in whatever order their tensors are finished.
class Exchange {
 public:
  Exchange(Group& group, std::span<Tensor> tensors);

  void finished(size_t tensor);

  // Returns once all finished buckets are summed.
  void wait();

 private:
  Group& group_;
  std::span<Tensor> tensors_;
  std::vector<bool> finished_;
  size_t sent_ = 0;   // the tensors before this are on their way
  size_t ready_ = 0;  // and those before this are finished
  std::future<void> latest_;
};

}  // namespace lamina::train
