#pragma once

#include <string_view>

namespace lamina::cli {

// Writes a result to standard output, and throws if that fails.
void print(std::string_view text);

// Writes "lamina: message" to standard error, with control characters neutralised.
void warn(std::string_view message);

int output_width();  // the terminal's columns, or 100 in a pipe
bool output_takes_colour();

}  // namespace lamina::cli
