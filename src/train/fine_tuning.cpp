#include <cmath>
#include <set>

#include "core/error.h"
#include "core/mapped_file.h"
#include "core/math.h"
#include "formats/caffe/prototxt.h"
#include "formats/layer_names.h"
#include "formats/zoo/zoo.h"
#include "profile/text.h"
#include "runtime/shapes.h"
#include "train/caffe/deploy.h"
#include "train/course.h"
#include "train/data/class_folders.h"
#include "train/head.h"
#include "train/update.h"
#include "train/weights.h"

namespace lamina::train {
namespace {

constexpr int64_t kDefaultBatch = 16;

// Multipliers under the default solver. The head has all to learn, and the rest much to lose.
constexpr float kHeadRate = 2;
constexpr double kTrainedRate = 0.4;

std::optional<std::string> caffe_definition(const std::string& model, const NetworkInfo& info) {
  if (info.format == "caffe") return std::string(MappedFile::open(info.path)->bytes());
  if (info.format != "zoo") return std::nullopt;
  const auto built_in = zoo::definition(model.substr(model.find(':') + 1));
  const auto* text = std::get_if<std::string>(&built_in);
  return text != nullptr ? std::optional(*text) : std::nullopt;
}

Shape with_batch(Shape shape, int64_t batch) {
  shape[0] = batch;
  return shape;
}

// A model of any format, as a classifier for the new classes.
class Classifier {
 public:
  struct Built {
    Graph graph;
    std::string head;
    std::vector<std::string> seeded_layers;
  };

  Classifier(const Options& options, int64_t classes) : label_(options.model), classes_(classes) {
    OpenOptions open{options.load.weights, options.load.inputs, options.load.outputs};
    network_ = open_network(options.model, open);
    if (const std::optional<std::string> text = caffe_definition(options.model, info())) {
      if (!open.inputs.empty()) fail("--inputs does not apply to fine-tuning a Caffe model");
      net_ = caffe::parse_prototxt(*text);
      // This leaves out the losses, the accuracies and any auxiliary heads.
      if (open.outputs.empty()) open.outputs = {net_->blobs[scores_of(*net_)].name};
      network_ = open_network(options.model, open);
    }
    if (!info().absent_data.empty()) {
      fail("{} has no weights; put its data file '{}' beside it", label_, info().absent_data);
    }
    if (info().inputs.size() != 1) {
      fail("{} has {} inputs, expected one for pictures", label_, info().inputs.size());
    }
  }

  const NetworkInfo& info() const { return network_->info(); }

  Built build(const Shape& input) const {
    ImportedGraph imported = build_graph(*network_, {input});
    std::string head = with_context(fmt::format("{} cannot be fine-tuned", label_),
                                    [&] { return replace_head(imported.graph, classes_); });
    std::erase(imported.seeded_layers, head);
    // A deploy definition always takes the running statistics.
    for (Node& node : imported.graph.nodes) {
      if (auto* norm = std::get_if<BatchNorm>(&node.op); norm && net_) norm->by_batch = false;
    }
    return {std::move(imported.graph), std::move(head), std::move(imported.seeded_layers)};
  }

  // The declared batch, if the layers allow no other. A deploy definition is written for 1.
  std::optional<int64_t> built_in_batch(const Shape& input) const {
    const int64_t declared = info().inputs[0].shape.at(0);
    if (net_ || declared == kFreeDim) return std::nullopt;
    try {
      build_graph(*network_, {with_batch(input, declared + 1)});
      return std::nullopt;
    } catch (const Error&) {
      return declared;
    }
  }

  std::string prototxt(const Shape& input, const std::string& head) const {
    return net_ ? deploy_prototxt(*net_, input, head, classes_) : "";
  }

 private:
  std::string label_;
  int64_t classes_;
  std::unique_ptr<Network> network_;
  std::optional<caffe::Net> net_;
};

// A snapshot records its preprocessing and training adapts to it, so here it is safe to presume
// one.
Preprocessor choose_preprocessor(const NetworkInfo& network, const Options& options) {
  const TensorInfo input = apply_options(network.inputs, options.load).front();
  const bool is_grey = input.shape.size() == 4 && (input.shape[1] == 1 || input.shape[3] == 1);
  PreprocessOptions given = options.fine_tuning->preprocess;
  const char* usual = is_grey ? "unit" : !network.weights.empty() ? "caffe" : "imagenet";
  if (given.fallback.empty()) given.fallback = usual;
  Preprocessor preprocessor(network, input, given);
  // A transform_param crops pictures that were resized on their way into a database.
  if (const Recipe& recipe = preprocessor.recipe();
      recipe.crop && !recipe.resize && given.resize.empty()) {
    given.resize = std::to_string(std::max(recipe.crop->height, recipe.crop->width) * 8 / 7);
    preprocessor = Preprocessor(network, input, given);
  }
  if (!preprocessor.shape()) {
    fail(
        "input '{}' has shape {}; give the pictures one size with --shape or --resize HEIGHTxWIDTH",
        input.name, to_string(input.shape));
  }
  return preprocessor;
}

Solver default_solver(Rule rule, uint64_t seed) {
  const bool has_momentum = rule != Rule::adagrad && rule != Rule::rmsprop;
  return {.type = rule,
          .momentum = has_momentum ? 0.9F : 0,
          .lr_policy = Policy::poly,
          .base_lr = rule == Rule::adadelta ? 1 : 1e-3F,
          .power = 1,
          .average_loss = 20,
          .display = 20,
          .test_initialization = false,
          .snapshot = 1000,
          .snapshot_prefix = "model",
          .random_seed = seed};
}

// Trained statistics stay as they are, since those of a small batch are noise. A norm that takes
// the batch's even in inference, such as one that standardises weights, has no running ones to
// update.
void choose_statistics(Graph& graph, const std::set<std::string>& untrained) {
  for (Node& node : graph.nodes) {
    auto* norm = std::get_if<BatchNorm>(&node.op);
    if (norm == nullptr) continue;
    norm->momentum = norm->by_batch ? 1 : BatchNorm{}.momentum;
    norm->by_batch |= untrained.contains(graph.layers[node.layers.at(0)].name);
  }
}

// The last layer to freeze, or -1.
LayerId find_frozen(const Graph& graph, const std::string& name, LayerId head) {
  if (name.empty()) return -1;
  for (LayerId id = head - 1; id >= 0; --id) {
    if (graph.layers[id].name == name) return id;
  }
  if (name != "all") fail("--freeze is '{}', expected all or a layer that `inspect` lists", name);
  return head - 1;
}

// Adam moves every weight by about the rate. Exporters fold batch norms into weights, whose sizes
// then differ a thousandfold, so a trained tensor moves by that share of its own size.
float relative_rate(const Tensor& weights) {
  constexpr double kLeast = 1e-4;
  std::vector<float> values(weights.size());
  weights.read<float>(0, values);
  const double mean_square = sum_of_squares(values.data(), weights.size()) / weights.size();
  return static_cast<float>(kTrainedRate * std::max(kLeast, std::sqrt(mean_square)));
}

std::vector<Multipliers> choose_multipliers(const Graph& graph, const FineTuning& settings,
                                            const std::set<std::string>& untrained) {
  const std::vector<LayerId> layers = parameter_layers(graph);
  const LayerId head = layers.back();
  const LayerId frozen = find_frozen(graph, settings.freeze, head);
  std::vector<Multipliers> multipliers(layers.size());
  for (size_t index = 0; index < layers.size(); ++index) {
    const LayerId layer = layers[index];
    if (layer <= frozen) {
      multipliers[index].rate = 0;
    } else if (!settings.rule && !untrained.contains(graph.layers[layer].name)) {
      multipliers[index].rate = layer == head ? kHeadRate : relative_rate(weights_of(graph, index));
    }
  }
  return multipliers;
}

std::vector<LabelledFile> validation_files(const FineTuning& settings, ClassFolders& classes,
                                           uint64_t seed) {
  if (!settings.validation.empty()) return read_class_folders(settings.validation, classes.names);
  if (!(settings.validation_share >= 0 && settings.validation_share < 1)) {
    fail("the validation share is {}, expected at least 0 and below 1", settings.validation_share);
  }
  return hold_out(classes, settings.validation_share, seed);
}

Deployment deployment_of(const std::shared_ptr<const Classifier>& classifier, const Feed& feed,
                         const std::string& head, const std::vector<std::string>& names,
                         std::optional<int64_t> built_in) {
  const auto build = [classifier, built_in, pictures = feed.batch_shape()](int64_t batch) {
    Graph graph = classifier->build(with_batch(pictures, built_in.value_or(batch))).graph;
    add_probabilities(graph);
    return graph;
  };
  Deployment deployment{build, classifier->prototxt(feed.batch_shape(), head),
                        feed.preprocessor.recipe()};
  for (const std::string& name : names) deployment.labels.push_back(printable(name));
  return deployment;
}

}  // namespace

Course fine_tuning_course(const Options& options) {
  const FineTuning& settings = *options.fine_tuning;
  const uint64_t seed = options.seed.value_or(0);
  ClassFolders classes = read_class_folders(settings.data);
  std::vector<LabelledFile> held_out = validation_files(settings, classes, seed);
  const auto classifier = std::make_shared<const Classifier>(options, std::ssize(classes.names));
  const Preprocessor preprocessor = choose_preprocessor(classifier->info(), options);
  const int64_t batch = options.load.batch.value_or(kDefaultBatch);
  const std::optional<int64_t> built_in = classifier->built_in_batch(*preprocessor.shape());
  const Feed feed{
      .dataset = open_files(std::move(classes.files)),
      .preprocessor = preprocessor,
      .batch = built_in.value_or(batch),
      .shuffle = true,
      // A mean picture has just one size.
      .augmentation = {settings.crop, settings.crop && !preprocessor.recipe().mean_picture,
                       settings.mirror}};

  auto [graph, head, seeded] = classifier->build(feed.batch_shape());
  const std::set untrained(seeded.begin(), seeded.end());
  const ValueId log_probabilities = add_loss(graph);
  Course course{
      .solver = default_solver(settings.rule.value_or(Rule::adam), seed),
      .training = {graph, feed},
      .loss_weights = {0, 1.0F / static_cast<float>(feed.batch)},
      .multipliers = choose_multipliers(graph, settings, untrained),
      .deployment = deployment_of(classifier, feed, head, classes.names, built_in),
      .identity =
          fmt::format("the classes {} with seed {}, from a model with {}", join(classes.names),
                      seed, plural(std::ssize(seeded), "untrained layer")),
      .notes = {fmt::format("{} classes, {} to train on and {} to validate; '{}' gets new weights",
                            classes.names.size(), plural(feed.dataset->size(), "picture"),
                            held_out.size(), head),
                describe(preprocessor.recipe())}};
  choose_statistics(course.training.graph, untrained);
  course.solver.iter_size = ceil_div(batch, feed.batch);
  if (feed.batch != batch) {
    course.notes.push_back(
        fmt::format("the model allows only a batch of {}, so an iteration adds up {} of them",
                    feed.batch, course.solver.iter_size));
  }
  if (const auto count = std::ssize(held_out); count > 0) {
    graph.outputs.push_back({"scores", log_probabilities});
    course.tests.push_back(
        {{graph, {open_files(std::move(held_out)), preprocessor, feed.batch}}, count, true});
  }
  if (!seeded.empty()) {
    course.notes.push_back(
        fmt::format("there are no trained weights for {}, so training starts from random ones",
                    name_layers(seeded)));
  }
  if (classes.passed_over > 0) {
    course.notes.push_back(
        fmt::format("passing over {}, not named like a picture in a class's folder",
                    plural(classes.passed_over, "file")));
  }
  return course;
}

}  // namespace lamina::train
