#include "serve/deepdetect/repository.h"

#include <unistd.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/limits.h"
#include "core/mapped_file.h"
#include "core/replace_file.h"
#include "image/labels.h"

namespace lamina::serve {
namespace {

namespace fs = std::filesystem;

bool name_has(const fs::path& file, std::string_view part) {
  return file.filename().string().find(part) != std::string::npos;
}

// The N of NAME_iter_N.ENDING, or -1.
int64_t iteration_of(const fs::path& file) {
  constexpr std::string_view kMark = "_iter_";
  const std::string name = file.filename().string();
  const size_t mark = name.rfind(kMark);
  int64_t iteration = -1;
  if (mark != name.npos) std::from_chars(&name[mark + kMark.size()], &name[name.size()], iteration);
  return iteration;
}

bool is_own_snapshot(const fs::path& weights) {
  return iteration_of(weights) >= 0 &&
         exists(fs::path(weights).replace_extension(".preprocess.json"));
}

// Published weights often have an iteration in their name too.
bool was_trained_here(const fs::path& weights) {
  return is_own_snapshot(weights) || weights.filename().string().starts_with("model_iter_") ||
         exists(fs::path(weights).replace_extension(".solverstate"));
}

bool is_part_of_own_snapshot(const fs::path& file) {
  const std::string name = file.string();
  return std::ranges::any_of(
      std::array<std::string_view, 6>{".caffemodel", ".prototxt", ".onnx", ".labels.txt",
                                      ".mean.npy", ".preprocess.json"},
      [&](std::string_view ending) {
        return name.ends_with(ending) &&
               is_own_snapshot(name.substr(0, name.size() - ending.size()) + ".onnx");
      });
}

// Whether it holds a request for a service or for training, or the answer to one.
bool is_record(const fs::path& file) {
  if (!is_regular_file(file) || file_size(file) > kMaxSettingsBytes) return false;
  const auto json = nlohmann::json::parse(MappedFile::open(file)->bytes(), nullptr, false);
  const auto has = [&](const char* a, const char* b) {
    return json.contains(a) && json.contains(b);
  };
  return has("mllib", "model") || has("service", "data") || has("status", "head");
}

// With a tilde, the scan passes over it.
void set_aside(const fs::path& file) {
  fs::path aside = file;
  while (exists(symlink_status(aside))) aside += '~';
  rename(file, aside);
}

// Copying a folder gives its files much the same time, and then the iteration decides.
auto age_of(const fs::path& file) {
  return std::pair(std::chrono::floor<std::chrono::seconds>(last_write_time(file)),
                   iteration_of(file));
}

bool is_corresp(const fs::path& file) {
  return name_has(file, "corresp") && iteration_of(file) < 0;
}

bool is_other_text(const fs::path& file) {
  return file.extension() == ".txt" && iteration_of(file) < 0 && !name_has(file, "best_model");
}

bool holds_weights(const fs::path& file, Repository::Format format) {
  using enum Repository::Format;
  const fs::path ending = file.extension();
  if (format == caffe) return ending == ".caffemodel";
  return format == onnx ? ending == ".onnx"
                        : ending == ".pb" || (ending == ".onnx" && is_own_snapshot(file));
}

fs::path choose_weights(const std::vector<fs::path>& found, const fs::path& named,
                        Repository::Weights wanted) {
  using enum Repository::Weights;
  if (!named.empty() && wanted != snapshot) return named;
  fs::path best;
  for (const fs::path& file : found) {
    if (wanted == snapshot && (!was_trained_here(file) || file == named)) continue;
    if (wanted == origin && is_own_snapshot(file)) continue;
    if (best.empty() || age_of(file) > age_of(best)) best = file;
  }
  return best;
}

}  // namespace

bool ModelFiles::is_caffe() const {
  return !weights.empty() || model.ends_with(".prototxt") || model.ends_with(".caffemodel");
}

bool ModelFiles::has_file_within(const fs::path& folder) const {
  return std::ranges::any_of(
      std::array{fs::path(model), weights, labels, solver}, [&](const fs::path& file) {
        return file.is_absolute() && (is_within(weakly_canonical(file), folder) ||
                                      is_within(weakly_canonical(file.parent_path()), folder));
      });
}

LoadOptions ModelFiles::load_options(LoadOptions options) const {
  if (!weights.empty()) options.weights = weights;
  if (is_snapshot) options.inputs = options.outputs = {};
  return options;
}

std::vector<fs::path> Repository::entries() const {
  std::error_code error;
  std::vector<fs::path> entries(fs::directory_iterator(folder_, error), fs::directory_iterator());
  if (error || root_->find(folder_.string()) != folder_)
    fail("the repository {} cannot be read", folder_.string());
  std::ranges::sort(entries);
  return entries;
}

ModelFiles Repository::scan(Weights wanted) const {
  ModelFiles files = named_;
  std::vector<fs::path> weights;
  fs::path corresp, text;
  for (const fs::path& file : entries()) {
    root_->resolve(file.string());
    if (name_has(file, "~") || file.filename().string().starts_with('.') || !is_regular_file(file))
      continue;
    files.has_solver_state |= file.extension() == ".solverstate";
    if (holds_weights(file, format_)) weights.push_back(file);
    if (corresp.empty() && is_corresp(file)) corresp = file;
    if (text.empty() && format_ == Format::tensorflow && is_other_text(file)) text = file;
    if (files.model.empty() && name_has(file, "deploy.prototxt")) files.model = file;
    if (files.solver.empty() && name_has(file, "solver.prototxt")) files.solver = file;
    if (name_has(file, "mean.binaryproto") &&
        (files.mean.empty() || file.filename() == "mean.binaryproto")) {
      files.mean = file;
    }
  }
  if (files.labels.empty()) files.labels = corresp.empty() ? text : corresp;
  const fs::path chosen = choose_weights(weights, named_.weights, wanted);
  files.has_weights = !chosen.empty();
  files.is_snapshot = files.has_weights && is_own_snapshot(chosen);
  files.weights = format_ == Format::caffe ? chosen : fs::path();
  if (format_ != Format::caffe) files.model = chosen;
  if (format_ == Format::caffe && files.is_snapshot)
    files.model = fs::path(chosen).replace_extension(".prototxt");
  if (files.is_snapshot && chosen != named_.weights) {
    // A service that trains, or names labels that lie elsewhere, names those that it started from.
    const bool is_caffe = format_ == Format::caffe;
    const bool are_new = wanted == Weights::snapshot && !(is_caffe && corresp.empty());
    if (are_new || named_.labels.parent_path() != folder_) files.labels = is_caffe ? corresp : "";
  }
  if (format_ == Format::caffe && files.model.empty()) {
    fail("the repository {} has no deploy.prototxt, and no template is named", folder_.string());
  }
  return files;
}

bool Repository::uses(const fs::path& folder) const {
  return is_within(folder_, folder) || named_.has_file_within(folder);
}

std::optional<fs::path> Repository::add_definition(const std::string& prototxt) const {
  fs::path path = folder_ / "deploy.prototxt";
  const auto has = [&](std::string_view ending) {
    return std::ranges::count(entries(), ending, &fs::path::extension) > 0;
  };
  if (exists(root_->resolve(path.string()))) {
    if (has(".solverstate") || MappedFile::open(path)->bytes() == prototxt) return std::nullopt;
    if (has(".caffemodel")) {
      fail(
          "the repository has weights and a deploy.prototxt that is not the template's; leave out "
          "`template` to use it");
    }
    set_aside(path);
  }
  replace_file(path, prototxt);
  return path;
}

void Repository::add_solver(const fs::path& file) const {
  if (scan(Weights::newest).solver.empty())
    replace_file(folder_ / file.filename(), MappedFile::open(file)->bytes());
}

void Repository::record(const std::string& name, const std::string& json) const {
  const fs::path path = root_->resolve((folder_ / name).string());
  if (access(folder_.c_str(), W_OK) == 0 && (!exists(path) || is_record(path)))
    replace_file(path, json);
}

void Repository::set_labels(const std::vector<std::string>& labels) const {
  if (format_ != Format::caffe) return;
  std::string text;
  for (size_t index = 0; index < labels.size(); ++index)
    text += fmt::format("{} {}\n", index, labels[index]);
  for (const fs::path& file : entries()) {
    if (!is_corresp(file) || name_has(file, "~") || !is_regular_file(file)) continue;
    if (MappedFile::open(file)->bytes() != text) set_aside(file);
  }
  replace_file(root_->resolve((folder_ / "corresp.txt").string()), text);
}

// Beside a model of another format, a JSON file says how to prepare its pictures.
bool Repository::is_learnt(const fs::path& file) const {
  const fs::path ending = file.extension();
  if (is_directory(symlink_status(file))) return false;
  if (ending == ".solverstate" || is_part_of_own_snapshot(file)) return true;
  if (format_ == Format::caffe) return ending == ".caffemodel" || ending == ".json";
  return ending == ".json" && !is_symlink(file) && is_record(file);
}

// A symbolic link goes, and what it leads to stays.
void Repository::clear(std::string_view what) const {
  std::vector<fs::path> files = entries();
  if (what == "lib") std::erase_if(files, [&](const fs::path& file) { return !is_learnt(file); });
  for (const fs::path& file : files) remove_all(file);
  if (what == "dir") fs::remove(folder_);
}

std::vector<std::string> read_corresp(const fs::path& path) {
  constexpr size_t kMaxClasses = 1'000'000;
  std::vector<std::string> labels;
  for (const std::string& line : read_lines(path)) {
    const size_t gap = std::min(line.find_first_of(" \t"), line.size());
    size_t index = 0;
    const auto [end, error] = std::from_chars(line.data(), &line[gap], index);
    if (error != std::errc{} || end != &line[gap] || index >= kMaxClasses) {
      fail("{}: the line '{:.80}' does not start with a class's number", path.string(), line);
    }
    labels.resize(std::max(labels.size(), index + 1));
    labels[index] = line.substr(std::min(line.find_first_not_of(" \t", gap), line.size()));
  }
  return labels;
}

}  // namespace lamina::serve
