#include "cli/console.h"
#include "cli/network_options.h"
#include "cli/report_options.h"
#include "core/error.h"
#include "http/client.h"
#include "profile/export.h"
#include "profile/read.h"

namespace lamina::cli {
namespace {

constexpr size_t kListedResults = 25;

struct Arguments {
  std::string file;
  std::string token;
  ReportArguments report;
  bool json = false;
};

std::vector<Profile> fetch_results(const std::string& url, const std::string& token) {
  if (url.find('#') != url.npos) fail("{}: save it as a file to choose one of its results", url);
  // The token may be another server's, so only one that asks for it gets it.
  http::Response response = http::fetch({.url = url});
  if (response.status == 401 && !token.empty()) {
    response = http::fetch({.url = url, .headers = {{"Authorization", "Bearer " + token}}});
  }
  if (response.status != 200) {
    fail("{} answered {}: {:.300}", url, response.status,
         response.body.substr(0, response.body.find('\n')));
  }
  return parse_results(response.body, url);
}

void show(const Arguments& arguments) {
  const auto& [options, files, wide] = arguments.report;
  keep_input(arguments.file, files);
  for (const auto& file : files) check_destination(file);
  const bool is_url =
      arguments.file.starts_with("http://") || arguments.file.starts_with("https://");
  const std::vector<Profile> results =
      is_url ? fetch_results(arguments.file, arguments.token) : read_results(arguments.file);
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
                  "  lamina show caffe_time.log -o report.html\n"
                  "  lamina show http://127.0.0.1:8080/services/resnet50/profile"};
  Arguments& arguments = command.runs(show);
  command
      .option("FILE", arguments.file, "",
              "A record, a log, a URL, or - for standard input; FILE#2 is its second result")
      .required = true;
  add_report(command, arguments.report);
  add_token(command, arguments.token);
  return command;
}

}  // namespace lamina::cli
