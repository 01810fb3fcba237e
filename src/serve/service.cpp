#include "serve/service.h"

#include "image/companions.h"
#include "image/labels.h"
#include "serve/deepdetect/envelope.h"
#include "serve/deepdetect/preprocessing.h"

namespace lamina::serve {
namespace {

constexpr size_t kMaxCuts = 4;  // each packs weights of its own

std::vector<std::string> labels_of(const Setup& setup, const ModelFiles& files,
                                   const NetworkInfo& network) {
  if (!files.labels.empty())
    return setup.repository ? read_corresp(files.labels) : read_labels(files.labels);
  // The labels beside a model are those of its own outputs, not of a cut.
  return files.is_snapshot || setup.load.outputs.empty() ? read_companion_labels(network)
                                                         : std::vector<std::string>();
}

}  // namespace

ModelFiles Service::files() const {
  if (!setup_.repository) return setup_.files;
  const bool wants_snapshot = has_trained_ || setup_.parameters.finetuning;
  return setup_.repository->scan(wants_snapshot ? Repository::Weights::snapshot
                                                : Repository::Weights::newest);
}

bool Service::has_weights() const { return files().has_weights; }

std::shared_ptr<ServedModel> Service::load(const std::string& last_layer) {
  const ModelFiles found = files();
  if (!found.has_weights) {
    throw Fault(500, 500,
                setup_.parameters.finetuning ? "the service has not been fine-tuned yet"
                                             : "the service's repository has no weights");
  }
  LoadOptions options = found.load_options(setup_.load);
  if (!last_layer.empty()) options.outputs = {(found.is_caffe() ? "layer:" : "") + last_layer};
  const auto model = std::make_shared<ServedModel>(found.model, options);
  if (last_layer.empty()) model->labels = labels_of(setup_, found, model->session.info());
  std::vector<Shape> shapes;
  for (const TensorInfo& input : model->session.inputs()) shapes.push_back(input.shape);
  try {
    const std::optional<Shape> picture = preprocessor(model, setup_.parameters.input)->shape();
    if (picture) shapes = {*picture};
  } catch (const Error&) {
    if (setup_.parameters.input != InputSettings{}) throw;  // or else it may be for tensors alone
  }
  model->warm_up(shapes);
  return model;
}

std::shared_ptr<ServedModel> Service::model(const std::string& last_layer) {
  const auto find = [&] {
    if (trainer_.is_running()) throw training_conflict();
    const std::lock_guard lock(mutex_);
    const auto found = models_.find(last_layer);
    return found == models_.end() ? nullptr : found->second;
  };
  if (auto model = find()) return model;
  const std::lock_guard one_at_a_time(loading_);
  if (auto model = find()) return model;
  auto model = load(last_layer);
  const std::lock_guard lock(mutex_);
  if (models_.size() > kMaxCuts) models_.erase(std::prev(models_.end()));
  return models_[last_layer] = std::move(model);
}

std::shared_ptr<ServedModel> Service::loaded_model() const {
  const std::lock_guard lock(mutex_);
  const auto found = models_.find(setup_.parameters.extract_layer);
  return found == models_.end() ? nullptr : found->second;
}

void Service::forget_model() {
  decltype(models_) forgotten;
  const std::scoped_lock lock(loading_, mutex_);
  forgotten.swap(models_);
  has_trained_ = true;
}

std::shared_ptr<const Preprocessor> Service::preprocessor(const std::shared_ptr<ServedModel>& model,
                                                          const InputSettings& input) {
  std::unique_lock lock(mutex_);
  const bool is_same_model =
      !prepared_.model.owner_before(model) && !model.owner_before(prepared_.model);
  if (is_same_model && prepared_.input == input) return prepared_.preprocessor;
  lock.unlock();
  auto made = std::make_shared<const Preprocessor>(
      with_code(kInputError, [&] { return make_preprocessor(*model, input); }));
  lock.lock();
  prepared_ = {model, input, made};
  return made;
}

}  // namespace lamina::serve
