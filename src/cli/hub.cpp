#include "hub/hub.h"

#include <fmt/core.h>

#include "cli/command.h"
#include "cli/console.h"
#include "cli/token.h"

namespace lamina::cli {

Command hub_command() {
  Command command{"hub", "A web repository of results",
                  "  lamina hub\n"
                  "  LAMINA_TOKEN=secret lamina hub --host 0.0.0.0 --db postgresql:///results"};
  hub::HubOptions& options = command.runs(hub::serve);
  options.on_ready = [](const std::string& url) { print(fmt::format("The hub is at {}\n", url)); };
  options.on_fault = warn;
  const auto set_port = [&options](const std::string& text) {
    options.port = static_cast<int>(parse_integer(text, 0, UINT16_MAX));
  };
  command.option("--db", options.database, "FILE|URL",
                 "SQLite or postgresql://... (default: " + options.database + ")");
  command.option("--host", options.host, "ADDRESS", "Where to listen (default: 127.0.0.1)");
  command.option("--port", set_port, "N",
                 fmt::format("0 for any that is free (default: {})", options.port));
  add_token(command, options.token);
  command.option("--allow-host", options.names, "NAME,...", "Other names that it is reached by");
  return command;
}

}  // namespace lamina::cli
