#pragma once

#include "image/preprocessor.h"
#include "profile/precision.h"

namespace lamina::optimizer {

// The pictures and .npy files in and below a folder, as batches for a graph with one input.
class CalibrationSet {
 public:
  // Throws if there are none. Of very many, it takes an even spread.
  explicit CalibrationSet(const std::filesystem::path& folder);

  size_t size() const { return files_.size(); }
  bool has_pictures() const;
  // That of the first .npy file, if there is one.
  std::optional<Shape> tensor_shape() const;

  // Settles the shape of the batches, and how pictures are brought to it.
  void fit(const NetworkInfo& network, const Graph& graph, const PreprocessOptions& options);

  void for_each(const std::function<void(const Sample&)>& visit) const;
  // A few batches, spread over the set.
  std::vector<Sample> few() const;

 private:
  Tensor load(const std::filesystem::path& file) const;
  Sample batch(std::span<const std::filesystem::path> files) const;

  std::vector<std::filesystem::path> files_;
  TensorInfo input_;
  std::optional<Preprocessor> preprocessor_;
};

}  // namespace lamina::optimizer
