#include "optimizer/calibration_set.h"

#include "core/ending.h"
#include "core/error.h"
#include "formats/npy.h"
#include "image/batch.h"

namespace lamina::optimizer {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxFiles = 1000;
constexpr size_t kFewFiles = 16;

bool is_picture(const fs::path& file) {
  const std::string ending = ending_of(file);
  return ending == ".jpg" || ending == ".jpeg" || ending == ".jfif" || ending == ".png" ||
         ending == ".webp";
}

std::vector<fs::path> spread(const std::vector<fs::path>& files, size_t most) {
  std::vector<fs::path> chosen(std::min(files.size(), most));
  for (size_t index = 0; index < chosen.size(); ++index)
    chosen[index] = files[index * files.size() / chosen.size()];
  return chosen;
}

}  // namespace

CalibrationSet::CalibrationSet(const fs::path& folder) {
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path& file = entry->path();
    if (file.filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (is_picture(file) || ending_of(file) == ".npy") {
      files_.push_back(file);
    }
  }
  if (error) fail("cannot read the folder {}: {}", folder.string(), error.message());
  if (files_.empty()) fail("{} has no JPEG, PNG, WebP or .npy files", folder.string());
  std::sort(files_.begin(), files_.end());
  files_ = spread(files_, kMaxFiles);
}

bool CalibrationSet::has_pictures() const {
  return std::any_of(files_.begin(), files_.end(), is_picture);
}

std::optional<Shape> CalibrationSet::tensor_shape() const {
  const auto file = std::find_if_not(files_.begin(), files_.end(), is_picture);
  if (file == files_.end()) return std::nullopt;
  return read_npy(*file).shape();
}

void CalibrationSet::fit(const NetworkInfo& network, const Graph& graph,
                         const PreprocessOptions& options) {
  if (graph.inputs.size() != 1)
    fail("--calibrate feeds one input, and the model has {}", graph.inputs.size());
  const TensorType& type = graph.type(graph.inputs[0].value);
  if (type.rank() == 0 || type.size() == 0)
    fail("--calibrate cannot feed an input of shape '{}'", to_string(type.shape));
  input_ = {graph.inputs[0].name, type.dtype, type.shape};
  if (has_pictures()) preprocessor_.emplace(network, input_, options);
}

Tensor CalibrationSet::load(const fs::path& file) const {
  const Tensor tensor = is_picture(file) ? preprocessor_.value().load(file) : read_npy(file);
  Shape item = input_.shape;
  item[0] = 1;
  const bool fits = tensor.shape() == item || tensor.shape() == Shape(item.begin() + 1, item.end());
  if (tensor.dtype() != input_.dtype || !fits) {
    fail("{} is {} {}, expected {} {}; --shape sets another size", file.string(),
         to_string(tensor.dtype()), to_string(tensor.shape()), to_string(input_.dtype),
         to_string(item));
  }
  return tensor.reshaped(item);
}

// The first of `files`, repeated if they are too few.
Sample CalibrationSet::batch(std::span<const fs::path> files) const {
  std::vector<Tensor> items;
  for (const fs::path& file : files.first(std::min<size_t>(files.size(), input_.shape[0]))) {
    items.push_back(load(file));
  }
  return {stack(items, input_.shape[0])};
}

void CalibrationSet::for_each(const std::function<void(const Sample&)>& visit) const {
  for (size_t first = 0; first < files_.size(); first += input_.shape[0]) {
    visit(batch(std::span(files_).subspan(first)));
  }
}

std::vector<Sample> CalibrationSet::few() const {
  CalibrationSet part = *this;
  part.files_ = spread(files_, kFewFiles);
  std::vector<Sample> samples;
  part.for_each([&](const Sample& sample) { samples.push_back(sample); });
  return samples;
}

}  // namespace lamina::optimizer
