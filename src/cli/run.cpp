#include "cli/model_options.h"
#include "cli/run_report.h"
#include "core/error.h"
#include "image/batch.h"
#include "image/companions.h"
#include "image/labels.h"
#include "image/output_folder.h"

namespace lamina::cli {
namespace {

struct Arguments {
  ModelArguments model;
  std::vector<std::string> inputs;
  PreprocessOptions preprocess;
  std::optional<int64_t> top;
  std::optional<std::string> labels;
  std::optional<std::string> save;
  bool json = false;
};

// Pictures are always ranked, and tensors only on request.
std::optional<Ranking> choose_ranking(const Arguments& arguments, const Inputs& inputs,
                                      const NetworkInfo& network) {
  if (inputs.pictures.empty() && !arguments.top && !arguments.labels) return std::nullopt;
  Ranking ranking;
  if (arguments.top) ranking.top = *arguments.top;
  // The labels beside a model are those of its own outputs, not of a cut.
  if (arguments.labels) {
    ranking.labels = read_labels(*arguments.labels);
  } else if (arguments.model.options.outputs.empty()) {
    ranking.labels = read_companion_labels(network);
  }
  return ranking;
}

void run_model(const Arguments& arguments) {
  const Session session(arguments.model.name, arguments.model.options);
  const Inputs inputs = parse_inputs(session, arguments.inputs);
  const std::optional<Ranking> ranking = choose_ranking(arguments, inputs, session.info());
  std::optional<OutputFolder> folder;
  if (arguments.save) folder.emplace(*arguments.save, inputs.tensor_files);
  const auto save_and_summarize = [&](const NamedTensors& outputs, const std::string& prefix) {
    auto files = folder ? folder->save(prefix, outputs) : OutputFolder::Files{};
    std::vector<OutputSummary> summaries = summarize(outputs, ranking);
    for (OutputSummary& summary : summaries) summary.file = files[summary.name];
    return summaries;
  };

  RunReport report(arguments.json);
  if (inputs.pictures.empty()) {
    report.add({}, save_and_summarize(session.run_in_order(inputs.tensors), ""));
    report.finish();
    return;
  }

  const Preprocessor preprocessor(session.info(), inputs.picture_input, arguments.preprocess);
  report.set_preprocessing(describe(preprocessor.recipe()));
  size_t failures = 0;
  run_pictures(session, inputs, preprocessor, [&](size_t index, const PictureResult& result) {
    const std::filesystem::path& picture = inputs.pictures[index];
    if (!result.error.empty()) {
      ++failures;
      report.add_failure(picture, result.error);
      return;
    }
    const std::string prefix = inputs.pictures.size() > 1 ? picture.stem().string() + "." : "";
    report.add(picture, save_and_summarize(result.outputs, prefix));
  });
  report.finish();
  if (failures > 0) fail("{} of {} pictures failed", failures, inputs.pictures.size());
}

}  // namespace

Command run_command() {
  Command command{"run", "Top classes of pictures, or outputs of tensors",
                  "  lamina run model.onnx cat.jpg --preprocess imagenet --labels labels.txt\n"
                  "  lamina run deploy.prototxt data=input.npy --save results"};
  Arguments& arguments = command.runs(run_model);
  add_model(command, arguments.model);
  add_preprocessing(command, arguments.preprocess);
  command.option("INPUT", arguments.inputs, "", "Pictures, or NAME=FILE.npy").required = true;
  command.option("--top", arguments.top, "N", "How many classes to show (default: 5)");
  command.option("--labels", arguments.labels, "FILE", "Class names, one a line");
  command.option("--save", arguments.save, "DIR", "Write each output as .npy");
  return command;
}

}  // namespace lamina::cli
