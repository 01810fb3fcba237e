#include "profile/compare.h"

#include "cli/console.h"
#include "cli/report_options.h"
#include "core/error.h"
#include "profile/read.h"

namespace lamina::cli {
namespace {

struct Arguments {
  std::vector<std::string> inputs;
  std::optional<double> fail_above;
  std::vector<std::filesystem::path> files;
  bool all_rows = false;
  bool wide = false;
  bool json = false;
};

// A bare number could be a percentage or a fraction.
double parse_percentage(const std::string& text) {
  const double percent = text.ends_with('%') ? parse_real(text.substr(0, text.size() - 1)) : -1;
  if (!(percent >= 0 && percent <= 1e6)) fail("expected a percentage such as 5%, got '{}'", text);
  return percent / 100;
}

Status compare_files(const Arguments& arguments) {
  std::vector<Profile> results;
  CompareOptions options{.fail_above = arguments.fail_above};
  for (const std::string& input : arguments.inputs) {
    keep_input(input, arguments.files);
    const std::vector<Profile> read = read_results(input);
    const std::string name = std::filesystem::path(input).filename();  // a folder may name a user
    for (size_t i = 0; i < read.size(); ++i) {
      results.push_back(read[i]);
      options.labels.push_back(read.size() > 1 ? fmt::format("{}#{}", name, i + 1) : name);
    }
  }
  const Comparison comparison = compare(results, options);
  for (const auto& file : arguments.files) save(comparison, file);
  print(arguments.json
            ? to_json(comparison)
            : to_text(report(comparison, arguments.all_rows), output_terminal(arguments.wide)));
  return comparison.regressions.empty() ? Status::done : Status::failed_comparison;
}

}  // namespace

Command compare_command() {
  Command command{"compare", "Results side by side, layer by layer",
                  "  lamina compare before.json after.json --fail-above 5%\n"
                  "  lamina compare caffe_time.log trtexec.json lamina.json -o comparison.html"};
  Arguments& arguments = command.runs(compare_files);
  const auto set_threshold = [&arguments](const std::string& text) {
    arguments.fail_above = parse_percentage(text);
  };
  command.option("FILE", arguments.inputs, "", "Records or logs; the first is the baseline")
      .required = true;
  command.option("--fail-above", set_threshold, "N%",
                 "Exit with 1 if the whole or a layer is this much slower, beyond the noise");
  command.flag("--all", arguments.all_rows, "Show every row, in running order");
  command.flag("--wide", arguments.wide, "Show every column, and whole names");
  command.option("-o,--output", arguments.files, "FILE", "Also save as .json, .csv, .md or .html");
  return command;
}

}  // namespace lamina::cli
