#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/tensor.h"

namespace lamina::readers {

// An event that has a duration, in Chrome's trace format. Times are in microseconds.
struct TraceEvent {
  std::string name;
  std::string category;  // in lower case
  std::string process;
  std::string thread;
  double start = 0;
  double duration = 0;
  // The rest are the arguments that a reader needs.
  std::string correlation;
  std::string op_name;
  std::string provider;
  std::string node_index;
  std::string output_size;
  std::vector<Shape> output_shapes;
};

bool is_trace(std::string_view json);

// Holds one event at a time. Returns the name of the first GPU, if the trace gives one.
std::string for_each_event(std::string_view json,
                           const std::function<void(const TraceEvent&)>& visit);

}  // namespace lamina::readers
