#include "cli/console.h"
#include "cli/model_options.h"
#include "cli/report_options.h"
#include "core/error.h"
#include "image/inputs.h"
#include "profile/export.h"
#include "profile/precision.h"
#include "profile/profiler.h"

namespace lamina::cli {
namespace {

struct Arguments {
  ModelArguments model;
  Sweep sweep;
  std::vector<std::string> inputs;
  PreprocessOptions preprocess;
  ProfileOptions profile;
  std::optional<std::string> float_model;
  ReportArguments report;
  bool json = false;
};

void profile_model(const Arguments& arguments) {
  const auto& [options, files, wide] = arguments.report;
  const std::string& name = arguments.model.name;
  for (const auto& file : files) check_destination(file);
  const std::vector<LoadOptions> set_ups = arguments.sweep.set_ups(arguments.model.options);
  // One that is refused must not cost the results before it.
  for (const LoadOptions& set_up : std::span(set_ups).subspan(1)) const Session trial(name, set_up);

  std::vector<Profile> results;
  for (const LoadOptions& set_up : set_ups) {
    if (set_ups.size() > 1)
      warn(fmt::format("set-up {} of {}", results.size() + 1, set_ups.size()));
    const Session session(name, set_up);
    const TensorMap inputs = load_inputs(session, arguments.inputs, arguments.preprocess);
    results.push_back(profile(session, inputs, arguments.profile));
    add_errors(results.back(), session, inputs, arguments.float_model);
  }
  for (const auto& file : files) save(results, file);
  const bool is_sweep = results.size() > 1;
  if (arguments.json) return print(is_sweep ? to_json(results) : to_json(results.front()));
  Page page = is_sweep ? Page{overview(results)} : report(results.front(), options);
  page.emplace_back(
      Facts{{"See also",
             is_sweep ? "-o sweep.json, then `lamina compare sweep.json` for the layers"
                      : "--all, --wide, --memory, --sort, --no-fuse",
             Tone::faint}});
  print(to_text(page, output_terminal(wide)));
}

}  // namespace

Command profile_command() {
  Command command{"profile", "Time and memory of every layer",
                  "  lamina profile zoo:googlenet\n"
                  "  lamina profile model.onnx --batch 8 -o profile.json\n"
                  "  lamina profile model.onnx --batch 1,8 --threads 1,2 -o sweep.json"};
  Arguments& arguments = command.runs(profile_model);
  add_model(command, arguments.model, &arguments.sweep);
  add_preprocessing(command, arguments.preprocess);
  command.option("INPUT", arguments.inputs, "", "Pictures or NAME=FILE.npy (default: seeded)");
  command.flag("--backward", arguments.profile.backward, "Time a step of training, both ways");
  command.flag("--no-fuse", arguments.profile.fuse, "One row for each source layer", false);
  command.option("--runs", arguments.profile.runs, "N", "Default: until the median is steady");
  command.option("--float", arguments.float_model, "MODEL",
                 "The original of a quantised model, to show each layer's error");
  add_report(command, arguments.report);
  return command;
}

}  // namespace lamina::cli
