#include "serve/deepdetect/repository.h"

#include <unistd.h>

#include <charconv>

#include "core/error.h"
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

// Copying a folder gives its files much the same time, and then the iteration decides.
auto age_of(const fs::path& file) {
  return std::pair(std::chrono::floor<std::chrono::seconds>(last_write_time(file)),
                   iteration_of(file));
}

bool holds_labels(const fs::path& file, Repository::Format format) {
  const bool is_record = iteration_of(file) >= 0 || name_has(file, "best_model");
  return name_has(file, "corresp") ||
         (format == Repository::Format::tensorflow && file.extension() == ".txt" && !is_record);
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
    if (wanted == snapshot && (iteration_of(file) < 0 || file == named)) continue;
    if (wanted == origin && is_own_snapshot(file)) continue;
    if (best.empty() || age_of(file) > age_of(best)) best = file;
  }
  return best;
}

}  // namespace

bool ModelFiles::is_caffe() const {
  return !weights.empty() || model.ends_with(".prototxt") || model.ends_with(".caffemodel");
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
  for (const fs::path& file : entries()) {
    root_->resolve(file.string());
    if (name_has(file, "~") || file.filename().string().starts_with('.') || !is_regular_file(file))
      continue;
    files.has_solver_state |= file.extension() == ".solverstate";
    if (holds_weights(file, format_)) weights.push_back(file);
    if (files.labels.empty() && holds_labels(file, format_)) files.labels = file;
    if (files.model.empty() && name_has(file, "deploy.prototxt")) files.model = file;
    if (files.solver.empty() && name_has(file, "solver.prototxt")) files.solver = file;
  }
  const fs::path chosen = choose_weights(weights, named_.weights, wanted);
  files.has_weights = !chosen.empty();
  files.is_snapshot = files.has_weights && is_own_snapshot(chosen);
  files.weights = format_ == Format::caffe ? chosen : fs::path();
  if (format_ != Format::caffe) files.model = chosen;
  if (format_ == Format::caffe && files.is_snapshot)
    files.model = fs::path(chosen).replace_extension(".prototxt");
  // Labels that lie elsewhere are those of the weights that training started from.
  if (files.is_snapshot && chosen != named_.weights && files.labels.parent_path() != folder_)
    files.labels.clear();
  if (format_ == Format::caffe && files.model.empty()) {
    fail("the repository {} has no deploy.prototxt, and no template is named", folder_.string());
  }
  return files;
}

void Repository::add_definition(const std::string& prototxt) const {
  const fs::path path = root_->resolve((folder_ / "deploy.prototxt").string());
  if (!exists(path)) return replace_file(path, prototxt);
  const bool is_trained = std::ranges::any_of(
      entries(), [](const fs::path& file) { return file.extension() == ".solverstate"; });
  if (!is_trained && MappedFile::open(path)->bytes() != prototxt) {
    fail(
        "the repository has a deploy.prototxt that is not the template's; leave out `template` to "
        "use it");
  }
}

void Repository::record(const std::string& name, const std::string& json) const {
  const fs::path path = root_->resolve((folder_ / name).string());
  if (access(folder_.c_str(), W_OK) != 0) return;
  if (exists(path)) {
    const auto old = MappedFile::open(path);
    const auto has = [&](std::string_view key) {
      return old->bytes().find(key) != std::string_view::npos;
    };
    if (!has("\"mllib\"") && !has("\"service\"") && !has("\"head\"")) return;
  }
  replace_file(path, json);
}

void Repository::set_labels(const std::vector<std::string>& labels) const {
  std::string text;
  for (size_t index = 0; index < labels.size(); ++index)
    text += fmt::format("{} {}\n", index, labels[index]);
  for (const fs::path& file : entries()) {
    if (!holds_labels(file, format_) || name_has(file, "~") || !is_regular_file(file)) continue;
    if (MappedFile::open(file)->bytes() == text) continue;
    fs::path aside = file;
    while (exists(symlink_status(aside))) aside += '~';
    rename(file, aside);
  }
  replace_file(root_->resolve((folder_ / "corresp.txt").string()), text);
}

// A symbolic link goes, and what it leads to stays.
void Repository::clear(std::string_view what) const {
  for (const fs::path& file : entries()) {
    const fs::path ending = file.extension();
    const bool is_learnt = ending == ".caffemodel" || ending == ".solverstate" ||
                           ending == ".json" || iteration_of(file) >= 0;
    if (what != "lib" || (is_learnt && !is_directory(symlink_status(file)))) remove_all(file);
  }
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
