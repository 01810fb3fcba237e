#pragma once

#include <map>

#include "train/state.h"

namespace lamina::train {

// The files PREFIX_iter_N.*, each of which is written whole or not at all.
class Snapshots {
 public:
  // The solver's prefix may be a folder, and may end in .onnx or .caffemodel to choose the format.
  // The course must outlive this.
  explicit Snapshots(const Course& course);

  std::optional<std::filesystem::path> latest_state() const;

  // Makes the folder. Throws if saving is sure to fail, or if there are snapshots of iterations
  // after `iteration` and they may not be overwritten.
  void prepare(int64_t iteration, bool overwrite) const;

  // The state comes first and the model last. So a run that is killed in between can resume, and a
  // model never lacks its companions.
  void save(const State& state) const;

  // An overwritten run's later states would be taken for this run's latest. Its models stay.
  void remove_states_after(int64_t iteration) const;

  bool has(int64_t iteration) const;
  std::filesystem::path model_path(int64_t iteration) const;  // as `run` takes it

 private:
  std::filesystem::path path(int64_t iteration, std::string_view ending) const;
  std::filesystem::path weights_path(int64_t iteration) const;
  std::multimap<int64_t, std::filesystem::path> existing() const;
  std::string serialize_onnx() const;

  const Course& course_;
  std::filesystem::path prefix_;
  bool as_caffe_;
};

}  // namespace lamina::train
