#include "hub/push.h"

#include "cli/command.h"
#include "cli/console.h"
#include "cli/network_options.h"
#include "core/error.h"
#include "hub/entry.h"
#include "hub/hub.h"
#include "profile/read.h"

namespace lamina::cli {
namespace {

struct Arguments {
  std::vector<std::filesystem::path> files;
  std::string url = fmt::format("http://127.0.0.1:{}", hub::kDefaultPort);
  std::string token;
  hub::Labels labels;
  bool json = false;
};

void push_files(const Arguments& arguments) {
  if (arguments.url.starts_with("https:")) {
    fail(
        "push speaks no HTTPS. Send the record with curl: `lamina show FILE --json | curl "
        "--data-binary @- -H \"Authorization: Bearer $LAMINA_TOKEN\" URL/api/v1/results`");
  }
  std::vector<hub::Pushed> pushed;
  bool unnamed = false;
  for (const auto& file : arguments.files) {
    for (Profile& profile : read_results(file)) {
      hub::apply(arguments.labels, profile);
      unnamed = unnamed || profile.model.name.empty();
      pushed.push_back(with_context(file.string(), [&] {
        return hub::push(std::move(profile), arguments.url, arguments.token);
      }));
      if (!pushed.back().created) warn(file.string() + ": the hub has this result already");
      if (!arguments.json) print(pushed.back().url + '\n');
    }
  }
  if (unnamed) warn("a result that names no model is in no ranking: see --model");
  if (arguments.json) print(to_json(pushed));
}

}  // namespace

Command push_command() {
  Command command{"push", "Send results to a hub",
                  "  lamina push profile.json --to http://hub.example:8090\n"
                  "  lamina push caffe-time.log --model googlenet --license CC-BY-4.0"};
  Arguments& arguments = command.runs(push_files);
  command.option("FILE", arguments.files, "", "Anything that `lamina show` reads").required = true;
  command.option("--to", arguments.url, "URL", "The hub (default: " + arguments.url + ")");
  add_token(command, arguments.token);
  command.option("--model", arguments.labels.model, "NAME", "Name the model, to rank it by");
  command.option("--license", arguments.labels.license, "NAME", "The terms for using the results");
  return command;
}

}  // namespace lamina::cli
