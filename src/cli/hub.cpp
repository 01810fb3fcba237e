#include "hub/hub.h"

#include <fmt/core.h>

#include "cli/command.h"
#include "cli/console.h"
#include "cli/network_options.h"

namespace lamina::cli {

Command hub_command() {
  Command command{"hub", "A web repository of results",
                  "  lamina hub\n"
                  "  LAMINA_TOKEN=secret lamina hub --host 0.0.0.0 --db postgresql:///results"};
  hub::HubOptions& options = command.runs(hub::serve);
  options.on_ready = [](const std::string& url) { print(fmt::format("The hub is at {}\n", url)); };
  options.on_fault = warn;
  command.option("--db", options.database, "FILE|URL",
                 "SQLite or postgresql://... (default: " + options.database + ")");
  add_listening(command, options);
  return command;
}

}  // namespace lamina::cli
