#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/tensor.h"

// Users' names and our figures as text for people. Widths are in terminal columns.
namespace lamina {

// Valid UTF-8 that cannot steer a terminal: control characters, marks that change the direction of
// writing and stray bytes are spelled out, as in "\x1b".
std::string printable(std::string_view text);

// The rest take printable text.
int display_width(std::string_view text);

// Makes text fit. Keeping its ends suits a layer's name, and keeps its numbers too if it can.
enum class Keep : uint8_t { start, ends };
std::string shorten(std::string_view text, int width, Keep keep = Keep::ends);

// Breaks a paragraph into lines, at spaces.
std::vector<std::string> wrap(std::string_view text, int width);

std::string format_count(int64_t count);  // "25.6 M"
std::string format_flops(int64_t flops);  // "7.72 GFLOP"
std::string format_bytes(int64_t bytes);  // "3.21 MB", in powers of 1000
std::string format_time(double ms);       // "12.3 ms", "450 µs"
std::string format_figure(double value);  // three significant digits, or all the whole ones
std::string plural(int64_t count, std::string_view noun);  // "1 thread", "2 threads"

// Passes over empty parts.
std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");
std::string format_shapes(const std::vector<Shape>& shapes);
std::string format_tensors(const std::vector<TensorInfo>& tensors);  // "data 1x3x224x224, label 1"

}  // namespace lamina
