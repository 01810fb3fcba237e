#include "cli/console.h"
#include "cli/report_options.h"
#include "core/error.h"
#include "profile/export.h"
#include "profile/read.h"

namespace lamina::cli {
namespace {

constexpr size_t kListedResults = 25;

struct Arguments {
  std::string file;
  ReportArguments report;
  bool json = false;
};

void show(const Arguments& arguments) {
  const auto& [options, files, wide] = arguments.report;
  keep_input(arguments.file, files);
  for (const auto& file : files) check_destination(file);
  const std::vector<Profile> results = read_results(arguments.file);
  for (const auto& file : files) save(results.front(), file);
  if (arguments.json) {
    print(to_json(results.front()));
  } else {
    Page page = report(results.front(), options);
    const size_t count =
        options.all_rows ? results.size() : std::min(results.size(), kListedResults);
    if (count > 1) page.emplace_back(overview(std::span(results).first(count)));
    print(to_text(page, output_terminal(wide)));
  }
  if (results.size() > 1) {
    warn(fmt::format("this is the first of {} results; --all lists them, and {}#2 is the next",
                     results.size(), arguments.file == "-" ? "/dev/stdin" : arguments.file));
  }
}

}  // namespace

Command show_command() {
  Command command{"show", "A saved profile or another tool's log, as a table or in another form",
                  "  lamina show profile.json --sort order\n"
                  "  lamina show caffe_time.log -o report.html"};
  Arguments& arguments = command.runs(show);
  command
      .option("FILE", arguments.file, "",
              "A record or a log, or - for standard input; FILE#2 is its second result")
      .required = true;
  add_report(command, arguments.report);
  return command;
}

}  // namespace lamina::cli
