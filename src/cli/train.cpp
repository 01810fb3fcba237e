#include <csignal>

#include "cli/model_options.h"
#include "cli/train_report.h"
#include "core/error.h"

namespace lamina::cli {
namespace {

struct Arguments {
  ModelArguments model;
  train::Options options;
  train::FineTuning fine_tuning;
  std::string fine_tuning_option;  // one that was given
  std::optional<std::filesystem::path> prefix;
  std::optional<int64_t> iterations;
  std::optional<float> rate;
  std::optional<int64_t> snapshot_interval;
  std::optional<int64_t> test_interval;
  bool json = false;
};

std::atomic<bool> stop_requested = false;

// A second signal of the same kind ends the process at once.
void stop_on_signals() {
  struct sigaction action{};
  action.sa_handler = [](int) { stop_requested = true; };
  action.sa_flags = SA_RESTART | SA_RESETHAND;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
  // Ctrl-C also ends a `tee` that reads the progress, and the snapshot must still be written.
  std::signal(SIGPIPE, SIG_IGN);
}

void train_model(const Arguments& arguments) {
  train::Options options = arguments.options;
  options.model = arguments.model.name;
  options.load = arguments.model.options;
  if (!arguments.fine_tuning.data.empty()) {
    options.fine_tuning = arguments.fine_tuning;
  } else if (!arguments.fine_tuning_option.empty()) {
    fail("{} is for fine-tuning, which needs --data DIR", arguments.fine_tuning_option);
  }
  if (arguments.iterations && options.epochs) fail("give --iterations or --epochs, not both");
  options.adjust = [&](train::Solver& solver) {
    solver.snapshot_prefix = arguments.prefix.value_or(solver.snapshot_prefix);
    solver.max_iter = arguments.iterations.value_or(solver.max_iter);
    solver.base_lr = arguments.rate.value_or(solver.base_lr);
    solver.snapshot = arguments.snapshot_interval.value_or(solver.snapshot);
    solver.test_interval = arguments.test_interval.value_or(solver.test_interval);
  };
  stop_on_signals();
  TrainReport report;
  const train::Progress result = train::train(
      options, [&](const train::Progress& progress) { report.add(progress); }, stop_requested);
  if (result.leads) report.finish(result, arguments.json);
}

void add_fine_tuning(Command& command, Arguments& arguments) {
  train::FineTuning& settings = arguments.fine_tuning;
  const size_t first = command.options.size();
  command.group = "Fine-tuning";
  command.option("--data", settings.data, "DIR|FILE",
                 "Pictures in one sub-folder for each class, or a list of `path number` lines");
  command.option("--validation", settings.validation, "DIR|FILE", "Likewise, to test on");
  command.option("--validation-share", settings.validation_share, "X",
                 "Without it, the share of --data to test on (default: 0.1)");
  command.option("--freeze", settings.freeze, "LAYER",
                 "Keep the weights up to this layer, or `all` but the new head's");
  command
      .option(
          "--solver",
          [&settings](const std::string& name) { settings.rule = train::parse_rule(name); }, "NAME",
          "SGD, Nesterov, AdaGrad, RMSProp, AdaDelta or Adam, with one rate for all layers")
      .hints = {"SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam"};
  command.flag("--no-crop", settings.crop, "Do not zoom and crop pictures at random", false);
  command.flag("--no-mirror", settings.mirror, "Do not mirror pictures at random", false);
  add_preprocessing(command, settings.preprocess);
  for (Option& option : std::span(command.options).subspan(first)) {
    option.take = [take = option.take, name = option.names, &arguments](const std::string& text) {
      arguments.fine_tuning_option = name;
      take(text);
    };
  }
}

}  // namespace

Command train_command() {
  Command command{"train", "Train with a Caffe solver, or fine-tune a classifier",
                  "  lamina train solver.prototxt\n"
                  "  lamina train resnet50.onnx --data pets -o snapshots/pets\n"
                  "  mpirun -n 4 lamina train solver.prototxt --resume"};
  Arguments& arguments = command.runs(train_model);
  train::Options& options = arguments.options;
  const size_t model = command.options.size();
  add_model(command, arguments.model);
  command.options[model].help = "A solver's .prototxt or, with --data, a model";
  command.option("-o,--output", arguments.prefix, "PREFIX",
                 "Save as PREFIX_iter_N (default: the solver's, or `model`)");
  command.option("--iterations", arguments.iterations, "N", "How long to train");
  command.option("--epochs", options.epochs, "X", "The same, in passes over the pictures");
  command.option("--rate", arguments.rate, "X", "The learning rate to start from");
  command.option("--snapshot-every", arguments.snapshot_interval, "N", "In iterations");
  command.option("--test-every", arguments.test_interval, "N", "In iterations");
  command.option(
      "--seed",
      [&options](const std::string& text) { options.seed = parse_integer(text, 0, INT64_MAX); },
      "N", "For fillers, order, augmentation and dropout (default: the solver's, or 0)");
  command
      .option("--resume", options.resume, "[FILE]",
              "Continue from a .solverstate (default: the latest)")
      .may_lack_value = true;
  command.flag("--overwrite", options.overwrite, "Replace snapshots that are there");
  add_fine_tuning(command, arguments);
  return command;
}

}  // namespace lamina::cli
