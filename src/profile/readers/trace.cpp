#include "profile/readers/trace.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "profile/readers/document.h"
#include "profile/readers/log.h"

namespace lamina::readers {
namespace {

constexpr size_t kSniffedBytes = size_t{1} << 20;
constexpr int kMaxDepth = 64;

// Takes the parser's calls. The events are the document's list, or that under "traceEvents".
class Walker {
 public:
  explicit Walker(const std::function<void(const TraceEvent&)>& visit) : visit_(visit) {}

  const std::string& gpu() const { return gpu_; }

  bool start_object(size_t /*size*/) {
    enter();
    if (level() == 0) {
      event_ = {};
      phase_.clear();
    }
    return true;
  }

  bool start_array(size_t /*size*/) {
    if (depth_ == 0) event_depth_ = 2;
    enter();
    if (is_in_shape()) event_.output_shapes.emplace_back();
    return true;
  }

  bool end_object() {
    if (level() == 0 && phase_ == "X") finish_event();
    return end_array();
  }

  bool end_array() {
    --depth_;
    return true;
  }

  bool key(std::string& name) {
    if (depth_ == 1) {
      event_depth_ = name == "traceEvents" ? 3 : kMaxDepth + 1;
      is_in_devices_ = name == "deviceProperties";
    }
    if (level() == 1) {
      argument_ = name;
    } else if (level() <= 0) {
      field_ = name;
    }
    return true;
  }

  bool string(std::string& value) {
    if (std::string* text = text_field()) {
      *text = value;
    } else if (is_in_shape() || time_field() != nullptr) {
      number_float(parse_figure(value).value_or(-1), value);
    }
    return true;
  }

  bool number_integer(int64_t value) {
    if (std::string* text = text_field()) *text = std::to_string(value);
    return number_float(static_cast<double>(value), {});
  }

  bool number_unsigned(uint64_t value) { return number_integer(static_cast<int64_t>(value)); }

  bool number_float(double value, const std::string& /*text*/) {
    if (double* number = time_field()) *number = value;
    if (is_in_shape() && !event_.output_shapes.empty()) {
      event_.output_shapes.back().push_back(is_figure(value) ? std::llround(value) : -1);
    }
    return true;
  }

  static bool null() { return true; }
  static bool boolean(bool /*value*/) { return true; }
  static bool binary(nlohmann::json::binary_t& /*value*/) { return true; }
  static bool parse_error(size_t /*position*/, const std::string& /*token*/,
                          const std::exception& error) {
    fail_as_json(error);
  }

 private:
  // 0 among an event's fields, and 1 among its arguments.
  int level() const { return depth_ - event_depth_; }

  void enter() {
    if (++depth_ > kMaxDepth) fail("expected a trace nested at most {} deep", kMaxDepth);
  }

  // Among the dimensions of "output_type_shape": [{"float": [1, 16]}].
  bool is_in_shape() const {
    return level() == 4 && field_ == "args" && argument_ == "output_type_shape";
  }

  double* time_field() {
    const std::string_view field = level() == 0 ? field_ : std::string_view();
    return field == "ts" ? &event_.start : field == "dur" ? &event_.duration : nullptr;
  }

  std::string* text_field() {
    const std::string_view field = field_;
    if (level() == 0) {
      return field == "ph"     ? &phase_
             : field == "name" ? &event_.name
             : field == "cat"  ? &event_.category
             : field == "pid"  ? &event_.process
             : field == "tid"  ? &event_.thread
                               : nullptr;
    }
    if (level() == 1 && field == "args") {
      const std::string_view argument = argument_;
      return argument == "correlation"   ? &event_.correlation
             : argument == "op_name"     ? &event_.op_name
             : argument == "provider"    ? &event_.provider
             : argument == "node_index"  ? &event_.node_index
             : argument == "output_size" ? &event_.output_size
                                         : nullptr;
    }
    return is_in_devices_ && depth_ == 3 && field == "name" && gpu_.empty() ? &gpu_ : nullptr;
  }

  void finish_event() {
    // A profiler that stops in the middle of an event gives it a negative duration.
    if (!is_figure(std::abs(event_.start)) || !is_figure(event_.duration)) return;
    event_.category = lower_case(event_.category);
    visit_(event_);
  }

  const std::function<void(const TraceEvent&)>& visit_;
  int depth_ = 0;
  int event_depth_ = kMaxDepth + 1;
  bool is_in_devices_ = false;
  std::string field_;
  std::string argument_;
  std::string phase_;
  TraceEvent event_;
  std::string gpu_;
};

}  // namespace

bool is_trace(std::string_view json) {
  const Words parts = split(json.substr(0, kSniffedBytes), "\"ph\"");
  return std::any_of(parts.begin() + 1, parts.end(),
                     [](std::string_view rest) { return trim(rest, " \t\r\n").starts_with(':'); });
}

std::string for_each_event(std::string_view json,
                           const std::function<void(const TraceEvent&)>& visit) {
  Walker walker(visit);
  const bool is_strict = false;  // a page's text may follow
  nlohmann::json::sax_parse(json.data(), json.data() + json.size(), &walker,
                            nlohmann::json::input_format_t::json, is_strict);
  return walker.gpu();
}

}  // namespace lamina::readers
