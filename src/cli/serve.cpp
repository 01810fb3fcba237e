#include "serve/serve.h"

#include <csignal>

#include "cli/console.h"
#include "cli/model_options.h"
#include "cli/network_options.h"

namespace lamina::cli {
namespace {

void run_server(const serve::ServeOptions& options) {
  std::signal(SIGPIPE, SIG_IGN);  // whoever read the greeting may be gone when a warning comes
  serve::serve(options);
}

}  // namespace

Command serve_command() {
  Command command{"serve", "Serve models over HTTP, to DeepDetect's and KServe's clients too",
                  "  lamina serve model.onnx --preprocess imagenet --labels labels.txt\n"
                  "  lamina serve --root /srv/models --service_start_list services.txt\n"
                  "  LAMINA_TOKEN=secret lamina serve faces=ssd.prototxt --host 0.0.0.0"};
  serve::ServeOptions& options = command.runs(run_server);
  options.print = print;
  options.warn = warn;
  const auto set_queue = [&options](const std::string& text) {
    options.queue = static_cast<int>(parse_integer(text, 1, 2048));
  };
  command.option("MODEL", options.models, "",
                 "Files to serve, each under its own name or as NAME=FILE");
  add_listening(command, options);
  command.option("--root", options.root, "DIR",
                 "All that requests may reach (default: this folder)");
  command.option("--allow-fetch", options.fetch_hosts, "HOST[:PORT],...",
                 "Where pictures may be fetched from (default: nowhere)");
  command.option("--queue", set_queue, "N",
                 "Unanswered requests of a service before 503 (default: 128)");
  command.option("--service_start_list", options.start_list, "FILE",
                 "DeepDetect's calls to make at the start");
  command.flag("--service_start_list_no_exit_on_failure", options.start_list_may_fail,
               "Go on if one fails");
  command.option("--labels", options.labels, "FILE", "Class names, one a line");
  add_decoding(command, options.decoding);
  add_load_options(command, options.load);
  std::ranges::find(command.options, "--batch", &Option::names)->help =
      "The most inputs that share a run (default: by their size)";
  add_preprocessing(command, options.preprocess);
  return command;
}

}  // namespace lamina::cli
