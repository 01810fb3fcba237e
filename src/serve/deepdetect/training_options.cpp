#include "serve/deepdetect/training_options.h"

#include "serve/deepdetect/envelope.h"
#include "serve/deepdetect/preprocessing.h"
#include "train/caffe/solver_settings.h"
#include "train/data/class_folders.h"

namespace lamina::serve {
namespace {

namespace fs = std::filesystem;
using train::Rule;
using train::Solver;

// That of DeepDetect's templates, for a request that speaks of Caffe's solvers.
Solver template_solver() {
  return {.momentum = 0.9F,
          .weight_decay = 1e-4F,
          .lr_policy = train::Policy::step,
          .base_lr = 1e-3F,
          .gamma = 0.96F,
          .stepsize = 320000};
}

// Keeps the length and the intervals that fine-tuning chose, where `chosen` has none.
void adopt(Solver& solver, Solver chosen) {
  for (const auto count : {&Solver::max_iter, &Solver::test_interval, &Solver::snapshot}) {
    if (chosen.*count == 0) chosen.*count = solver.*count;
  }
  chosen.iter_size *= solver.iter_size;
  chosen.average_loss = std::max(chosen.average_loss, solver.average_loss);
  chosen.test_initialization = chosen.test_initialization && solver.test_initialization;
  chosen.snapshot_after_train = true;
  chosen.random_seed = solver.random_seed;
  solver = chosen;
}

void apply(const SolverSettings& given, Solver& solver) {
  const auto set = [](auto& field, const auto& value) { field = value.value_or(field); };
  set(solver.type, given.rule);
  set(solver.lr_policy, given.policy);
  set(solver.max_iter, given.iterations);
  set(solver.stepsize, given.stepsize);
  set(solver.stepvalues, given.stepvalues);
  set(solver.test_interval, given.test_interval);
  set(solver.test_initialization, given.test_initialization);
  set(solver.snapshot, given.snapshot);
  set(solver.base_lr, given.base_lr);
  set(solver.gamma, given.gamma);
  set(solver.power, given.power);
  set(solver.momentum, given.momentum);
  set(solver.weight_decay, given.weight_decay);
  set(solver.rms_decay, given.rms_decay);
  solver.iter_size *= given.iter_size.value_or(1);
  if (solver.type == Rule::adagrad || solver.type == Rule::rmsprop) solver.momentum = 0;
}

fs::path snapshot_prefix(const Root& root, const fs::path& repository,
                         const SolverSettings& given) {
  fs::path prefix = root.resolve(given.snapshot_prefix.value_or((repository / "model").string()));
  if (prefix.parent_path() != repository || is_directory(prefix) || prefix.has_extension()) {
    fail("parameters.mllib.solver.snapshot_prefix must be a plain name in the repository");
  }
  return prefix;
}

void set_solver(train::Options& options, const ModelFiles& files, const SolverSettings& given,
                const fs::path& prefix) {
  std::optional<Solver> base;
  if (!files.solver.empty()) {
    base = train::read_solver_settings(files.solver);
    if (given.iter_size) base->iter_size = 1;
  } else if (given.rule || given.base_lr || given.policy || given.stepsize || given.gamma) {
    base = template_solver();
  }
  if (base) options.fine_tuning.value().rule = given.rule.value_or(base->type);
  options.adjust = [=](Solver& solver) {
    if (base) adopt(solver, *base);
    apply(given, solver);
    solver.snapshot_prefix = prefix;
  };
}

void check_files(const ModelFiles& origin, const ModelFiles& snapshot,
                 const Parameters& parameters) {
  const bool resumes = parameters.training.resume;
  if (origin.model.empty()) fail("the repository has no model to train");
  if (parameters.finetuning && !origin.has_weights)
    fail("finetuning needs weights, and the repository has none");
  if (resumes && !origin.has_solver_state)
    fail("resume is true, but the repository has no .solverstate");
  if (!resumes && origin.has_solver_state)
    fail(
        "the repository has a .solverstate: set resume to true, or delete the service with "
        "clear=lib");
  if (!resumes && snapshot.has_weights) {
    fail(
        "the repository has snapshots, which training could overwrite: move them, and name the one "
        "to start from in model.weights");
  }
}

void set_data(train::FineTuning& settings, const Root& root, const Parameters& parameters,
              const std::vector<std::string>& data) {
  if (data.empty() || data.size() > 2)
    fail("data has {} items, expected a training set and perhaps a test set", data.size());
  settings.data = root.resolve(data[0]);
  if (data.size() > 1) settings.validation = root.resolve(data[1]);
  const auto classes = std::ssize(train::read_class_folders(settings.data).names);
  if (parameters.classes.value_or(classes) != classes) {
    fail("{} has {} classes, but nclasses is {}", data[0], classes, parameters.classes.value_or(0));
  }
  const std::vector<std::string>& measures = parameters.training.measures;
  if (classes != 2 && std::ranges::count(measures, "auc") > 0)
    fail("the measure auc needs 2 classes, and there are {}", classes);
}

void set_pictures(train::Options& options, const InputSettings& settings) {
  const LoadOptions& load = options.load;
  const auto network = open_network(options.model, {load.weights, load.inputs, load.outputs});
  const NetworkInfo& info = network->info();
  PicturePlan plan = with_code(kInputError, [&] { return plan_training_pictures(info, settings); });
  if (extent_of(plan.input.shape) != extent_of(info.inputs[0].shape)) {
    plan.input.shape[0] = std::max<int64_t>(plan.input.shape[0], 1);
    options.load.shapes[plan.input.name] = plan.input.shape;
  }
  options.fine_tuning.value().preprocess = plan.options;
}

}  // namespace

train::Options training_options(const Context& context, const Setup& setup,
                                const Parameters& parameters,
                                const std::vector<std::string>& data) {
  if (parameters.unsupervised || parameters.regression || parameters.output.mask ||
      parameters.output.boxes) {
    fail("only a classifier can be trained");
  }
  const Repository& repository = setup.repository.value();
  const TrainingSettings& given = parameters.training;
  const ModelFiles files = repository.scan(Repository::Weights::origin);
  check_files(files, repository.scan(Repository::Weights::snapshot), parameters);
  train::FineTuning settings{
      .validation_share = given.test_split, .crop = false, .mirror = given.mirror};
  with_code(kInputError, [&] { set_data(settings, context.root, parameters, data); });
  train::Options options{.model = files.model,
                         .load = files.load_options(on_device(setup.load, parameters)),
                         .fine_tuning = settings};
  options.load.batch = given.batch;
  if (options.load.device == "cpu")
    options.load.precision = "f32";  // the lower ones are for inference
  if (given.seed >= 0) options.seed = given.seed;
  if (given.resume) options.resume.emplace();
  set_pictures(options, parameters.input);
  set_solver(options, files, given.solver,
             snapshot_prefix(context.root, repository.folder(), given.solver));
  return options;
}

}  // namespace lamina::serve
