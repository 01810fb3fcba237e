#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Users' names and our figures as text for people. Widths are in terminal columns.
namespace lamina {

// Valid UTF-8 that cannot steer a terminal: control characters, marks that change the direction of
// writing and stray bytes are spelled out, as in "\x1b".
std::string printable(std::string_view text);

// The rest take printable text.
int display_width(std::string_view text);

// Drops the middle if the text is too wide, since layers' names differ at both ends.
std::string shorten(std::string_view text, int width);

// Breaks a paragraph at spaces. Lines after the first are indented, and each ends in a newline.
std::string wrap(std::string_view text, int width, int indent = 0);

std::string format_count(int64_t count);  // "25.6 M"
std::string format_flops(int64_t flops);  // "7.72 GFLOP"
std::string format_bytes(int64_t bytes);  // "3.21 MB", in powers of 1000
std::string format_time(double ms);       // "12.3 ms", "450 µs"
std::string format_figure(double value);  // three significant digits, or all the whole ones
std::string plural(int64_t count, std::string_view noun);  // "1 thread", "2 threads"

}  // namespace lamina
