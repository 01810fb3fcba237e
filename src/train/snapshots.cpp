#include "train/snapshots.h"

#include <charconv>

#include "core/error.h"
#include "core/replace_file.h"
#include "formats/onnx/writer.h"
#include "image/companions.h"
#include "train/caffe/caffemodel.h"
#include "train/weights.h"

namespace lamina::train {

namespace fs = std::filesystem;

Snapshots::Snapshots(const Course& course)
    : course_(course),
      prefix_(course.solver.snapshot_prefix),
      as_caffe_(!course.deployment.prototxt.empty() && prefix_.extension() != ".onnx") {
  if (prefix_.extension() == ".caffemodel" && !as_caffe_) {
    fail("cannot save as {}: only a Caffe model can be, and others are saved as .onnx",
         prefix_.string());
  }
  if (prefix_.extension() == ".onnx" || prefix_.extension() == ".caffemodel") {
    prefix_.replace_extension();
  } else if (std::error_code ignored; !prefix_.has_filename() || is_directory(prefix_, ignored)) {
    prefix_ /= "model";
  }
}

fs::path Snapshots::path(int64_t iteration, std::string_view ending) const {
  return fmt::format("{}_iter_{}{}", prefix_.string(), iteration, ending);
}

fs::path Snapshots::weights_path(int64_t iteration) const {
  return path(iteration, as_caffe_ ? ".caffemodel" : ".onnx");
}

fs::path Snapshots::model_path(int64_t iteration) const {
  return path(iteration, as_caffe_ ? ".prototxt" : ".onnx");
}

bool Snapshots::has(int64_t iteration) const { return exists(weights_path(iteration)); }

std::multimap<int64_t, fs::path> Snapshots::existing() const {
  const std::string start = prefix_.filename().string() + "_iter_";
  std::multimap<int64_t, fs::path> files;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(absolute(prefix_).parent_path(), ignored)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(start)) continue;
    int64_t iteration = 0;
    const auto [end, error] = std::from_chars(&name[start.size()], &name[name.size()], iteration);
    if (error == std::errc{} && *end == '.') files.emplace(iteration, prefix_.parent_path() / name);
  }
  return files;
}

std::optional<fs::path> Snapshots::latest_state() const {
  std::optional<fs::path> latest;
  for (const auto& [iteration, file] : existing()) {
    if (file.extension() == ".solverstate") latest = file;
  }
  return latest;
}

void Snapshots::remove_states_after(int64_t iteration) const {
  for (const auto& [other, file] : existing()) {
    std::error_code error;
    if (other > iteration && file.extension() == ".solverstate") fs::remove(file, error);
    if (error) fail("cannot remove {}: {}", file.string(), error.message());
  }
}

void Snapshots::prepare(int64_t iteration, bool overwrite) const {
  const auto files = existing();
  if (const auto later = files.upper_bound(iteration); later != files.end() && !overwrite) {
    fail("{} exists: give {}--overwrite, or another prefix with -o", later->second.string(),
         iteration == 0 && latest_state() ? "--resume, " : "");
  }
  std::error_code ignored;  // the check tells
  create_directories(absolute(prefix_).parent_path(), ignored);
  check_replaceable(weights_path(course_.solver.max_iter));
  if (!as_caffe_) serialize_onnx();
}

std::string Snapshots::serialize_onnx() const {
  Graph graph = course_.deployment.build(1);
  share_weights(course_.training.graph, graph);
  onnx::WriteOptions options{.name = prefix_.filename().string()};
  try {
    options.resized.push_back(course_.deployment.build(2));
    return onnx::serialize(graph, options);
  } catch (const Error&) {
    // Not every network can leave its batch free.
    options.resized.clear();
    return onnx::serialize(graph, options);
  }
}

void Snapshots::save(const State& state) const {
  const fs::path weights = weights_path(state.iteration);
  const Deployment& deployment = course_.deployment;
  replace_file(path(state.iteration, ".solverstate"), serialize_state(course_, state, weights));
  write_companions(weights, deployment.recipe, deployment.labels);
  if (as_caffe_) replace_file(model_path(state.iteration), deployment.prototxt);
  replace_file(weights,
               as_caffe_ ? serialize_caffemodel(course_.training.graph) : serialize_onnx());
}

}  // namespace lamina::train
