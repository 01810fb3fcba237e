#pragma once

#include <cstdlib>

#include "cli/command.h"

namespace lamina::cli {

inline void add_token(Command& command, std::string& token) {
  if (const char* inherited = std::getenv("LAMINA_TOKEN")) token = inherited;
  command.option("--token", token, "TEXT", "Default: LAMINA_TOKEN, which other users cannot see");
}

// For the options of any server.
template <class Options>
void add_listening(Command& command, Options& options) {
  const auto set_port = [&options](const std::string& text) {
    options.port = static_cast<int>(parse_integer(text, 0, UINT16_MAX));
  };
  command.option("--host", options.host, "ADDRESS", "Where to listen (default: 127.0.0.1)");
  command.option("--port", set_port, "N",
                 "0 for any that is free (default: " + std::to_string(options.port) + ")");
  add_token(command, options.token);
  command.option("--allow-host", options.names, "NAME,...", "Other names that it is reached by");
}

}  // namespace lamina::cli
