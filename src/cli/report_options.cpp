#include "cli/report_options.h"

#include "core/error.h"

namespace lamina::cli {

void add_report(Command& command, ReportArguments& report) {
  command.option("--sort", report.options.sort, "KEY", "The order of rows (default: time)")
      .choices = sort_keys();
  command.flag("--all", report.options.all_rows, "Show every row");
  command.flag("--wide", report.wide, "Show every column, and whole names");
  command.flag("--memory", report.options.memory, "Show the memory columns");
  command.option("-o,--output", report.files, "FILE",
                 "Also save as .json, .csv, .md, .html or .trace.json");
}

void keep_input(const std::string& input, const std::vector<std::filesystem::path>& files) {
  std::error_code absent;
  for (const std::filesystem::path& file : files) {
    if (equivalent(file, input == "-" ? "/dev/stdin" : input, absent) ||
        equivalent(file, input.substr(0, input.rfind('#')), absent)) {
      fail("cannot save {}: it is also an input, which would be lost", file.string());
    }
  }
}

}  // namespace lamina::cli
