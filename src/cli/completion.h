#pragma once

#include <span>

#include "cli/command.h"

namespace lamina::cli {

// What the shells' scripts get from `lamina --complete WORD...`, where the last word is the one
// being typed. The first line is "files", "folders" or "none": what the shell should offer from the
// disk. Each further line has a candidate, a tab and a description.
std::string complete(const std::vector<Command>& commands, std::span<const std::string> words);

}  // namespace lamina::cli
