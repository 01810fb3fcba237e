#include "core/ending.h"
#include "core/error.h"
#include "formats/caffe/network.h"
#include "formats/layer_names.h"
#include "formats/wrong_file.h"
#include "passes/gradient/parameters.h"
#include "train/caffe/deploy.h"
#include "train/caffe/lowering.h"
#include "train/caffe/solver_file.h"

namespace lamina::train {
namespace {

namespace schema = caffe::schema;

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
    for (const TensorInfo& input : network->info().inputs) {
      (shapes[input.name] = input.shape)[0] = batch;
    }
    Graph graph = network->build(shapes).graph;
    unfold_parameters(graph);
    return graph;
  };
  return {build, prototxt, deployed_recipe(feed)};
}

Course training_course(const SolverFile& file, const Options& options) {
  const Definition definition(file.training.path, schema::TRAIN, file.training.state);
  return with_context(definition.path().string(), [&] {
    const LoweredPhase lowered = lower_phase(definition, options.load.batch,
                                             {nullptr, file.weights, file.solver.random_seed});
    if (std::ranges::count(lowered.loss_weights, 0) == std::ssize(lowered.loss_weights)) {
      fail("the TRAIN phase has no loss");
    }
    Course course{.solver = file.solver,
                  .training = lowered.phase,
                  .loss_weights = lowered.loss_weights,
                  .multipliers = lowered.multipliers,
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
void add_test(Course& course, const SolverFile& file, const SolverFile::Net& test) {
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
    const FirstWeights first{&course.training.graph, file.weights, file.solver.random_seed};
    Phase phase = lower_phase(definition, std::nullopt, first).phase;
    const int64_t pictures = test.batches * phase.feed.batch;
    if (!phase.graph.outputs.empty()) course.tests.push_back({std::move(phase), pictures});
  });
}

}  // namespace

Course solver_course(const Options& options) {
  const std::filesystem::path path = options.model;
  refuse_wrong_files(path, options.load.weights);
  const std::string kind = ending_of(path);
  if (options.model.starts_with("zoo:") || kind == ".onnx" || kind == ".pb" ||
      kind == ".caffemodel") {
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
  for (const SolverFile::Net& test : file.tests) add_test(course, file, test);
  return course;
}

}  // namespace lamina::train
