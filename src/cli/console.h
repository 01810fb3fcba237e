#pragma once

#include <string_view>

#include "profile/page.h"

namespace lamina::cli {

// Writes a result to standard output, and throws if that fails.
void print(std::string_view text);

// Writes "lamina: message" to standard error, with control characters neutralised.
void warn(std::string_view message);

// Standard output's width (COLUMNS, the terminal's, or 100 in a pipe) and whether it takes colour.
Terminal output_terminal(bool unlimited_width = false);

}  // namespace lamina::cli
