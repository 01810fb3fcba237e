#pragma once

#include <cstdlib>

#include "cli/command.h"

namespace lamina::cli {

inline void add_token(Command& command, std::string& token) {
  if (const char* inherited = std::getenv("LAMINA_TOKEN")) token = inherited;
  command.option("--token", token, "TEXT", "Default: LAMINA_TOKEN, which other users cannot see");
}

}  // namespace lamina::cli
