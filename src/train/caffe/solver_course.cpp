#include "core/error.h"
#include "formats/caffe/lower.h"
#include "formats/caffe/network.h"
#include "formats/layer_names.h"
#include "passes/gradient/parameters.h"
#include "train/caffe/definition.h"
#include "train/caffe/deploy.h"
#include "train/caffe/filler.h"
#include "train/caffe/solver_file.h"
#include "train/weights.h"

namespace lamina::train {
namespace {

namespace schema = caffe::schema;
using caffe::BlobId;
using caffe::training::Filler;

Filler constant(float value) {
  Filler filler;
  filler.set_value(value);
  return filler;
}

Filler filler_of(const caffe::Layer& layer, const caffe::training::Layer& given, int blob) {
  const std::string& type = layer.spec.type();
  const auto given_or = [](const caffe::training::Fillers& fillers, float value) {
    return fillers.has_filler() ? fillers.filler() : constant(value);
  };
  if (type == "BatchNorm") return constant(0);
  if (type == "Bias") return given.bias_param().filler();
  if (type == "PReLU") return given_or(given.prelu_param(), 0.25F);
  if (type == "Scale") {
    const bool is_bias = blob == 1 || layer.bottoms.size() == 2;
    return is_bias ? given.scale_param().bias_filler() : given_or(given.scale_param(), 1);
  }
  if (!given.has_convolution_param() && !given.has_inner_product_param()) {
    fail("it has no filler, so it needs trained weights");
  }
  const auto& fillers =
      type == "InnerProduct" ? given.inner_product_param() : given.convolution_param();
  return blob == 0 ? fillers.weight_filler() : fillers.bias_filler();
}

// One phase as a graph, with the weights of a file where it has them and else of the fillers.
class Lowered {
 public:
  Lowered(const Definition& definition, const Options& options,
          const std::optional<std::filesystem::path>& weights, uint64_t seed)
      : definition_(definition),
        net_(definition.net()),
        part_(part_of(definition)),
        weights_(weights ? caffe::read_caffemodel(*weights, net_) : caffe::TrainedWeights{}),
        phase{.feed = definition.open_feed(net_.phase == schema::TRAIN ? options.load.batch
                                                                       : std::nullopt)} {
    const caffe::Layer& data = definition.data_layer();
    InputShapes shapes{{data.spec.top(0), phase.feed.batch_shape()}};
    if (data.tops.size() > 1) shapes[data.spec.top(1)] = {phase.feed.batch};
    phase.graph = caffe::lower(net_, part_, weights_, shapes).graph;
    unfold_parameters(phase.graph);
    keep_measures();
    limit_labels(data);
    for (size_t index = 0; index < phase.graph.parameters.size(); ++index) start(index, seed);
  }

  std::vector<Multipliers> multipliers() const {
    std::vector<Multipliers> all;
    for (const Parameter& parameter : phase.graph.parameters) {
      Multipliers& given = all.emplace_back();
      for (const Parameter::Blob& blob : parameter.blobs) {
        const auto& params = definition_.training(layer(blob.layer)).param();
        if (blob.index >= params.size()) continue;
        if (params[blob.index].has_lr_mult()) given.rate = params[blob.index].lr_mult();
        if (params[blob.index].has_decay_mult()) given.decay = params[blob.index].decay_mult();
      }
    }
    return all;
  }

 private:
  static caffe::Cut part_of(const Definition& definition) {
    caffe::Cut part = caffe::cut(definition.net(), {}, {});
    for (BlobId id = 0; id < definition.net().blobs.size(); ++id) {
      const bool is_read = !definition.net().blobs[id].readers.empty();
      if (is_read && definition.loss_weight(id) != 0) part.outputs.push_back(id);
    }
    caffe::check_supported(definition.net(), part);
    return part;
  }

  const caffe::Layer& layer(LayerId id) const { return net_.layers[part_.layers[id]]; }

  // Outputs that are neither a loss nor a single number would be of no use.
  void keep_measures() {
    std::vector<Port> kept;
    for (size_t index = 0; index < part_.outputs.size(); ++index) {
      const Port& output = phase.graph.outputs[index];
      const float weight = definition_.loss_weight(part_.outputs[index]);
      if (weight == 0 && phase.graph.type(output.value).size() != 1) continue;
      kept.push_back(output);
      loss_weights.push_back(weight);
    }
    phase.graph.outputs = std::move(kept);
  }

  void limit_labels(const caffe::Layer& data) {
    if (data.tops.size() < 2) return;
    for (const size_t reader : net_.blobs[data.tops[1]].readers) {
      const caffe::Layer& loss = net_.layers[reader];
      if (loss.spec.type() != "SoftmaxWithLoss") continue;
      const size_t writer = net_.blobs[loss.bottoms[0]].writer;
      const size_t top = loss.bottoms[0] - net_.layers[writer].tops[0];
      const int64_t scores = element_count(phase.graph.layers[writer].outputs[top].shape);
      phase.feed.labels = {scores / phase.feed.batch};
      const schema::Loss& given = loss.spec.loss_param();
      if (given.has_ignore_label()) phase.feed.labels.ignored = given.ignore_label();
    }
  }

  void start(size_t index, uint64_t seed) {
    const Parameter& parameter = phase.graph.parameters[index];
    const auto is_stored = [&](const Parameter::Blob& blob) {
      return weights_.by_layer.contains(layer(blob.layer).spec.name());
    };
    if (std::ranges::any_of(parameter.blobs, is_stored)) return;
    const auto [id, blob] = parameter.blobs.front();
    const caffe::Layer& owner = layer(id);
    const Shape shape = phase.graph.shape(parameter.value);
    with_context(owner.describe(), [&, blob = blob] {
      const Filler filler = filler_of(owner, definition_.training(owner), blob);
      weights_of(phase.graph, index) = fill(filler, shape, Random(seed, Purpose::filler, index));
      if (blob == 0) filled.push_back(owner.spec.name());
      if (shape.size() > 1 && !filler.has_type() && !filler.has_value())
        zeros.push_back(owner.spec.name());
    });
  }

  const Definition& definition_;
  const caffe::Net& net_;
  caffe::Cut part_;
  caffe::TrainedWeights weights_;

 public:
  Phase phase;
  std::vector<float> loss_weights;
  std::vector<std::string> filled;  // the layers that start from their fillers
  std::vector<std::string> zeros;   // those of them that name none for their weights
};

// A crop needs a size to crop from, which pictures outside the database do not have.
Recipe deployed_recipe(const Feed& feed) {
  Recipe recipe = feed.preprocessor.recipe();
  if (recipe.resize) return recipe;
  const auto [height, width] = feed.dataset->read(0).picture.extent();
  recipe.resize = Extent{std::min(height, width), std::min(height, width)};
  recipe.keep_aspect = true;
  return recipe;
}

Deployment deployment_of(const caffe::Net& net, const Feed& feed) {
  const std::string prototxt = deploy_prototxt(net, feed.batch_shape());
  const auto build = [prototxt](int64_t batch) {
    const auto network = caffe::open(prototxt, {.name = "deploy"}, {});
    InputShapes shapes;
    for (const TensorInfo& input : network->info().inputs)
      (shapes[input.name] = input.shape)[0] = batch;
    Graph graph = network->build(shapes).graph;
    unfold_parameters(graph);
    return graph;
  };
  return {build, prototxt, deployed_recipe(feed)};
}

Course training_course(const SolverFile& file, const Options& options) {
  const Definition definition(file.training.path, schema::TRAIN, file.training.state);
  return with_context(definition.path().string(), [&] {
    Lowered lowered(definition, options, file.weights, file.solver.random_seed);
    if (std::ranges::count(lowered.loss_weights, 0) == std::ssize(lowered.loss_weights)) {
      fail("the TRAIN phase has no loss");
    }
    Course course{.solver = file.solver,
                  .training = lowered.phase,
                  .loss_weights = lowered.loss_weights,
                  .multipliers = lowered.multipliers(),
                  .deployment = deployment_of(definition.net(), lowered.phase.feed),
                  .identity = "a solver's network"};
    if (file.weights && !lowered.filled.empty()) {
      course.notes.push_back(fmt::format("{} has no weights for {}, so fillers give them",
                                         file.weights->string(), name_layers(lowered.filled)));
    }
    if (!lowered.zeros.empty()) {
      course.notes.push_back(fmt::format("the weights of {} start at 0 for want of a weight_filler",
                                         name_layers(lowered.zeros)));
    }
    return course;
  });
}

// A phase that is fed from memory is for a program that embeds Caffe, and has no pictures to test.
void add_test(Course& course, const SolverFile& file, const SolverFile::Net& test,
              const Options& options) {
  const Definition definition(test.path, schema::TEST, test.state);
  const auto is_fed_by_caller = [](const caffe::Layer& layer) {
    return layer.spec.type() == "MemoryData" || layer.spec.type() == "Input";
  };
  if (std::ranges::any_of(definition.net().layers, is_fed_by_caller)) {
    course.notes.push_back(
        fmt::format("the TEST phase of {} reads no files, so it is left out", test.path.string()));
    return;
  }
  with_context(test.path.string(), [&] {
    Phase phase = Lowered(definition, options, file.weights, file.solver.random_seed).phase;
    share_weights(course.training.graph, phase.graph);
    const int64_t pictures = test.batches * phase.feed.batch;
    if (!phase.graph.outputs.empty()) course.tests.push_back({std::move(phase), pictures});
  });
}

}  // namespace

Course solver_course(const Options& options) {
  const std::filesystem::path path = options.model;
  if (options.model.starts_with("zoo:") || path.extension() == ".onnx" ||
      path.extension() == ".pb") {
    fail("{} is a model: fine-tuning it needs --data DIR, with one sub-folder a class",
         options.model);
  }
  const LoadOptions& load = options.load;
  if (!load.shapes.empty() || !load.inputs.empty() || !load.outputs.empty()) {
    fail("--shape, --inputs and --outputs do not apply to a solver");
  }
  SolverFile file = read_solver(path);
  if (load.weights) file.weights = load.weights;
  if (options.seed) file.solver.random_seed = *options.seed;
  Course course = training_course(file, options);
  for (const SolverFile::Net& test : file.tests) add_test(course, file, test, options);
  return course;
}

}  // namespace lamina::train
