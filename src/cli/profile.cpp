#include "cli/console.h"
#include "cli/model_options.h"
#include "image/inputs.h"
#include "profile/export.h"
#include "profile/profiler.h"
#include "profile/report.h"

namespace lamina::cli {
namespace {

struct Arguments {
  ModelArguments model;
  std::vector<std::string> inputs;
  PreprocessOptions preprocess;
  ProfileOptions profile;
  ReportOptions report;
  std::vector<std::filesystem::path> files;
  bool wide = false;
  bool json = false;
};

void profile_model(const Arguments& arguments) {
  for (const auto& file : arguments.files) check_destination(file);
  const Session session(arguments.model.name, arguments.model.options);
  const Profile result = profile(
      session, load_inputs(session, arguments.inputs, arguments.preprocess), arguments.profile);
  for (const auto& file : arguments.files) save(result, file);
  if (arguments.json) return print(to_json(result));
  Page page = report(result, arguments.report);
  page.emplace_back(Facts{{"See also", "--all, --wide, --memory, --sort, --no-fuse", Tone::faint}});
  print(to_text(page, output_terminal(arguments.wide)));
}

}  // namespace

Command profile_command() {
  Command command{"profile", "Time and memory of every layer",
                  "  lamina profile zoo:googlenet\n"
                  "  lamina profile model.onnx --batch 8 -o profile.json"};
  Arguments& arguments = command.runs(profile_model);
  add_model(command, arguments.model);
  add_preprocessing(command, arguments.preprocess);
  command.option("INPUT", arguments.inputs, "", "Pictures or NAME=FILE.npy (default: seeded)");
  command.flag("--backward", arguments.profile.backward, "Time a step of training, both ways");
  command.flag("--no-fuse", arguments.profile.fuse, "One row for each source layer", false);
  command.option("--runs", arguments.profile.runs, "N", "Default: until the median is steady");
  command.option("--sort", arguments.report.sort, "KEY", "The order of rows (default: time)")
      .choices = sort_keys();
  command.flag("--all", arguments.report.all_rows, "Show every row");
  command.flag("--wide", arguments.wide, "Show every column, and whole names");
  command.flag("--memory", arguments.report.memory, "Show the memory columns");
  command.option("-o,--output", arguments.files, "FILE", "Also save as .json or .csv");
  return command;
}

}  // namespace lamina::cli
