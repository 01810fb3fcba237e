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
  std::string decoding = kDecodingNames.front();
  std::optional<double> min_score;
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

DecodeOptions choose_decoding(const Arguments& arguments, const Inputs& inputs,
                              const std::optional<Ranking>& ranking) {
  const Decoding decoding = parse_decoding(arguments.decoding);
  if (inputs.pictures.empty() && (decoding > Decoding::none || arguments.min_score)) {
    fail("--decode and --min-score need a picture, and every input is a tensor");
  }
  return {decoding, arguments.min_score, ranking.value_or(Ranking{}).labels};
}

// The picture is read again, since holding a whole batch of photographs would take gigabytes.
std::optional<Picture> illustrate(const Finding& finding, const std::filesystem::path& picture) {
  if (const auto* boxes = std::get_if<Boxes>(&finding)) return draw(read_picture(picture), *boxes);
  if (const auto* mask = std::get_if<Mask>(&finding)) return draw(read_picture(picture), *mask);
  if (const auto* made = std::get_if<Picture>(&finding)) return *made;
  return std::nullopt;
}

void save(OutputFolder& folder, const std::string& prefix, const NamedTensors& outputs,
          const std::filesystem::path& picture, std::vector<OutputSummary>& summaries) {
  OutputFolder::Files files = folder.save(prefix, outputs);
  for (OutputSummary& summary : summaries) {
    summary.file = files[summary.name];
    if (const std::optional<Picture> drawn = illustrate(summary.finding, picture)) {
      summary.picture_file = folder.save(prefix + summary.name, *drawn);
    }
  }
}

void run_model(const Arguments& arguments) {
  const Session session(arguments.model.name, arguments.model.options);
  const Inputs inputs = parse_inputs(session, arguments.inputs);
  const std::optional<Ranking> ranking = choose_ranking(arguments, inputs, session.info());
  const DecodeOptions decoding = choose_decoding(arguments, inputs, ranking);
  std::optional<OutputFolder> folder;
  if (arguments.save) {
    std::vector<std::filesystem::path> sources = inputs.tensor_files;
    sources.insert(sources.end(), inputs.pictures.begin(), inputs.pictures.end());
    folder.emplace(*arguments.save, std::move(sources));
  }
  RunReport report(arguments.json);
  const auto add = [&](const std::filesystem::path& picture, const NamedTensors& outputs,
                       std::vector<Finding> findings) {
    std::vector<OutputSummary> summaries = summarize(outputs, ranking, std::move(findings));
    const std::string prefix = inputs.pictures.size() > 1 ? picture.stem().string() + "." : "";
    if (folder) save(*folder, prefix, outputs, picture, summaries);
    report.add(picture, summaries);
  };

  if (inputs.pictures.empty()) {
    add({}, session.run_in_order(inputs.tensors), {});
    report.finish();
    return;
  }

  const Preprocessor preprocessor(session.info(), inputs.picture_input, arguments.preprocess);
  report.set_preprocessing(describe(preprocessor.recipe()));
  size_t failures = 0;
  run_pictures(session, inputs, preprocessor, [&](size_t index, const PictureResult& result) {
    if (result.error.empty()) {
      add(inputs.pictures[index], result.outputs,
          decode(result.outputs, preprocessor, result.extent, decoding));
    } else {
      ++failures;
      report.add_failure(inputs.pictures[index], result.error);
    }
  });
  report.finish();
  if (failures > 0) fail("{} of {} pictures failed", failures, inputs.pictures.size());
}

}  // namespace

Command run_command() {
  Command command{"run", "Classes, boxes or masks of pictures, or outputs of tensors",
                  "  lamina run model.onnx cat.jpg --preprocess imagenet --labels labels.txt\n"
                  "  lamina run ssd.prototxt street.jpg --preprocess caffe --save drawn\n"
                  "  lamina run deploy.prototxt data=input.npy --save results"};
  Arguments& arguments = command.runs(run_model);
  add_model(command, arguments.model);
  add_preprocessing(command, arguments.preprocess);
  command.option("INPUT", arguments.inputs, "", "Pictures, or NAME=FILE.npy").required = true;
  command.option("--top", arguments.top, "N", "How many classes to show (default: 5)");
  command.option("--labels", arguments.labels, "FILE", "Class names, one a line");
  add_decoding(command, arguments.decoding);
  command.option("--min-score", arguments.min_score, "X", "The least score of a box to show");
  command.option("--save", arguments.save, "DIR", "Write outputs as .npy, and draw them as .png");
  return command;
}

}  // namespace lamina::cli
