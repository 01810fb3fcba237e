#pragma once

#include <filesystem>

#include "lamina/model.h"
#include "serve/root.h"

namespace lamina::serve {

struct ModelFiles {
  std::string model;  // as Session takes it; empty if there is none
  std::filesystem::path weights, labels, solver, mean;
  bool has_weights = false;
  bool is_snapshot = false;  // Lamina's own, which needs no other setting
  bool has_solver_state = false;

  bool is_caffe() const;
  bool has_file_within(const std::filesystem::path& folder) const;
  LoadOptions load_options(LoadOptions options) const;
};

// A service's folder, in DeepDetect's layout.
class Repository {
 public:
  enum class Format : uint8_t { caffe, tensorflow, onnx };
  enum class Weights : uint8_t {
    newest,
    snapshot,  // the newest that training left
    origin,    // the newest that is no snapshot of Lamina's
  };

  // The folder is canonical. `named` has the files that win over the scan.
  Repository(const Root& root, std::filesystem::path folder, Format format, ModelFiles named)
      : root_(&root), folder_(std::move(folder)), format_(format), named_(std::move(named)) {}

  const std::filesystem::path& folder() const { return folder_; }

  // Throws if an entry leads out of the root, so that nothing is read or written there.
  ModelFiles scan(Weights wanted) const;

  // Whether it, or a file that it names, lies within `folder`.
  bool uses(const std::filesystem::path& folder) const;

  // Writes deploy.prototxt, and returns its path if it did. Another network that is there gets a
  // tilde, or is an error if there are weights for it.
  std::optional<std::filesystem::path> add_definition(const std::string& prototxt) const;

  // Unless there is one.
  void add_solver(const std::filesystem::path& file) const;

  // For config.json and its kin. It leaves a file of another program, and a folder that is
  // read-only, as they are.
  void record(const std::string& name, const std::string& json) const;

  // Writes corresp.txt. Labels that were there get a tilde, so that the scan passes over them.
  // In other formats than Caffe's they stay with their model, which outlasts its snapshots.
  void set_labels(const std::vector<std::string>& labels) const;

  // `what` is "lib", "full" or "dir".
  void clear(std::string_view what) const;

 private:
  std::vector<std::filesystem::path> entries() const;
  bool is_learnt(const std::filesystem::path& file) const;

  const Root* root_;
  std::filesystem::path folder_;
  Format format_;
  ModelFiles named_;
};

// Lines of "INDEX label". An index that is missing has an empty label.
std::vector<std::string> read_corresp(const std::filesystem::path& path);

}  // namespace lamina::serve
