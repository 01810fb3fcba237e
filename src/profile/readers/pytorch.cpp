#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "core/error.h"
#include "profile/readers/readers.h"
#include "profile/readers/trace.h"
#include "profile/statistics.h"
#include "profile/text.h"

// PyTorch's operators nest, so only the outermost make rows. The n-th call of one by a module in
// each step is taken for the same layer.
namespace lamina::readers {
namespace {

constexpr size_t kMaxLayerRows = 5000;               // beyond this, an operator's calls share a row
constexpr std::string_view kModule = "nn.Module: ";  // in a trace made `with_stack`
constexpr std::string_view kBackward = "autograd::engine::evaluate_function: ";

constexpr uint32_t kNoModule = UINT32_MAX;

enum class Kind : uint8_t { op, scope, step };

struct Span {
  uint32_t thread;
  uint32_t name;
  double start;
  double duration;
  Kind kind;
  uint32_t module = kNoModule;  // the name of the innermost that holds it

  // Times are rounded, so a child may seem to outlast its parent a little.
  bool holds(const Span& later) const {
    return thread == later.thread && later.start + later.duration / 2 <= start + duration + 1e-3;
  }
  bool operator<(const Span& other) const {
    return std::tie(thread, start, other.duration, other.kind) <
           std::tie(other.thread, other.start, duration, kind);
  }
};

// Numbers texts, so that millions of events need not each hold theirs.
class Names {
 public:
  uint32_t number(const std::string& text) {
    const auto [place, is_new] = numbers_.try_emplace(text, static_cast<uint32_t>(texts_.size()));
    if (is_new) texts_.push_back(&place->first);
    return place->second;
  }
  const std::string& text(uint32_t number) const { return *texts_[number]; }

 private:
  std::unordered_map<std::string, uint32_t> numbers_;
  std::vector<const std::string*> texts_;
};

// Older traces file a user's annotations among the operators, but those have a namespace.
Kind kind_of(const TraceEvent& event) {
  if (event.name.starts_with("ProfilerStep")) return Kind::step;
  const bool is_named_as_op = contains(event.name, "::") || contains(event.name, "Backward");
  return is_named_as_op && event.category != "user_annotation" ? Kind::op : Kind::scope;
}

struct Trace {
  Names names;
  std::vector<Span> spans;  // on the host
  std::vector<Span> modules;
  std::unordered_map<int64_t, Span> launches;       // by correlation
  std::vector<std::pair<int64_t, double>> kernels;  // correlation and duration
  std::vector<double> step_starts;

  void add(const TraceEvent& event) {
    const std::string_view category = event.category;
    const auto correlation = static_cast<int64_t>(parse_figure(event.correlation).value_or(-1));
    const auto thread = [&] { return names.number(event.process + ' ' + event.thread); };
    if (category == "cpu_op" || category == "operator" || category == "user_annotation" ||
        event.process == "CPU functions") {
      spans.push_back(
          {thread(), names.number(event.name), event.start, event.duration, kind_of(event)});
      if (spans.back().kind == Kind::step) step_starts.push_back(event.start);
    } else if (event.name.starts_with(kModule)) {
      modules.push_back({thread(), names.number(event.name.substr(kModule.size())), event.start,
                         event.duration, Kind::scope});
    } else if (category == "kernel" || category.ends_with("memcpy") ||
               category.ends_with("memset")) {
      kernels.emplace_back(correlation, event.duration);
    } else if (correlation >= 0 && (category.ends_with("runtime") || category == "cuda_driver")) {
      launches[correlation] = {thread(), 0, event.start};
    }
  }

  size_t steps() const { return std::max<size_t>(step_starts.size(), 1); }

  size_t step_of(const Span& span) const {
    const auto next = std::upper_bound(step_starts.begin(), step_starts.end(), span.start);
    return std::max<ptrdiff_t>(next - step_starts.begin() - 1, 0);
  }
};

// Of sorted spans, those that no other holds, passing over the ones that `is_passed_over` names.
template <class Predicate>
std::vector<Span> outermost(const std::vector<Span>& spans, Predicate is_passed_over) {
  std::vector<Span> outer;
  for (size_t i = 0; i < spans.size(); ++i) {
    if ((outer.empty() || !outer.back().holds(spans[i])) && !is_passed_over(i)) {
      outer.push_back(spans[i]);
    }
  }
  return outer;
}

// An annotation makes a row only if there is nothing in it.
std::vector<Span> outermost_operators(const std::vector<Span>& spans) {
  return outermost(spans, [&](size_t i) {
    const bool is_parent = i + 1 < spans.size() && spans[i].holds(spans[i + 1]);
    return spans[i].kind == Kind::step || (spans[i].kind == Kind::scope && is_parent);
  });
}

// Takes both sorted. Modules nest, so those that have begun and not ended are a stack.
void assign_modules(std::vector<Span>& operators, const std::vector<Span>& modules) {
  std::vector<const Span*> open;
  auto next = modules.begin();
  for (Span& span : operators) {
    while (next != modules.end() && *next < span) open.push_back(&*next++);
    while (!open.empty() && !open.back()->holds(span)) open.pop_back();
    if (!open.empty()) span.module = open.back()->name;
  }
}

// The operators that start work on a GPU, each with the duration of that work.
std::vector<Span> on_gpu(Trace& trace, const std::vector<Span>& operators) {
  std::map<size_t, double> durations;
  std::vector<Span> result;
  const uint32_t unowned = trace.names.number("kernel of no operator");
  for (const auto& [correlation, duration] : trace.kernels) {
    const auto found = trace.launches.find(correlation);
    const Span launch = found == trace.launches.end() ? Span{UINT32_MAX} : found->second;
    const auto next = std::upper_bound(operators.begin(), operators.end(), launch);
    if (next != operators.begin() && std::prev(next)->holds(launch)) {
      durations[next - operators.begin() - 1] += duration;
    } else {
      result.push_back({launch.thread, unowned, launch.start, duration});
    }
  }
  for (const auto& [index, duration] : durations) {
    result.emplace_back(operators[index]).duration = duration;
  }
  return result;
}

LayerRecord describe(const Names& names, const Span& span, size_t call) {
  std::string_view type = names.text(span.name);
  const bool is_backward = remove_prefix(type, kBackward);
  std::string name = call > 0 ? fmt::format("{} #{}", type, call) : std::string(type);
  if (call > 0 && span.module != kNoModule) name = names.text(span.module) + '/' + name;
  return {
      .name = name, .type = std::string(type), .direction = is_backward ? "backward" : "forward"};
}

// Takes spans by their start. By call, it gives up on too many rows.
std::vector<LayerRecord> make_rows(const Trace& trace, const std::vector<Span>& spans,
                                   bool by_call) {
  struct Operator {
    size_t step = SIZE_MAX;
    size_t calls = 0;  // in that step
    std::vector<size_t> rows;
  };
  std::map<std::pair<uint32_t, uint32_t>, Operator> operators;  // by module and name
  std::vector<LayerRecord> rows;
  std::vector<std::vector<double>> times;  // of each row, in each step that has it
  for (const Span& span : spans) {
    Operator& op = operators[{by_call ? span.module : kNoModule, span.name}];
    const size_t step = trace.step_of(span);
    op.calls = std::exchange(op.step, step) == step ? op.calls + 1 : 1;
    const size_t place = by_call ? op.calls - 1 : 0;
    if (place == op.rows.size()) {
      if (by_call && rows.size() == kMaxLayerRows) return {};
      if (rows.size() == kMaxRows) fail("expected a trace of at most {} operators", kMaxRows);
      op.rows.push_back(rows.size());
      rows.push_back(describe(trace.names, span, by_call ? op.calls : 0));
      times.emplace_back();
    }
    std::vector<double>& row_times = times[op.rows[place]];
    if (by_call || op.calls == 1) row_times.push_back(0);
    row_times.back() += span.duration / 1000;
  }
  for (size_t row = 0; row < rows.size(); ++row) {
    rows[row].timing = summarize_over(trace.steps(), std::move(times[row]));
  }
  return rows;
}

Timing total_of(const Trace& trace, const std::vector<Span>& spans) {
  std::vector<double> times(trace.steps());
  for (const Span& span : spans) times[trace.step_of(span)] += span.duration / 1000;
  return summarize_by_mean(std::move(times));
}

}  // namespace

Results read_pytorch(std::string_view json) {
  Trace trace;
  const std::string gpu = for_each_event(json, [&](const TraceEvent& event) { trace.add(event); });
  std::sort(trace.spans.begin(), trace.spans.end());
  std::sort(trace.modules.begin(), trace.modules.end());
  std::sort(trace.step_starts.begin(), trace.step_starts.end());
  const bool uses_gpu = !trace.kernels.empty();
  std::vector<Span> spans = outermost_operators(trace.spans);
  assign_modules(spans, trace.modules);
  if (uses_gpu) spans = on_gpu(trace, spans);
  if (spans.empty()) return {};
  std::stable_sort(spans.begin(), spans.end(),
                   [](const Span& a, const Span& b) { return a.start < b.start; });

  Profile result{.source = "PyTorch trace",
                 .engine = {"PyTorch"},
                 .machine = {.processor = uses_gpu ? gpu : "", .gpu = gpu},
                 .settings = {.device = uses_gpu || !trace.launches.empty() ? "cuda" : "cpu"},
                 .layers = make_rows(trace, spans, true)};
  result.total.timing =
      total_of(trace, uses_gpu ? spans : outermost(trace.spans, [](size_t) { return false; }));
  result.notes = {
      uses_gpu
          ? "Rows are the outermost operators, with the time of their work on the GPU. The "
            "total is PyTorch's \"Self CUDA time total\"."
          : "Rows are the outermost operators. The total is PyTorch's \"Self CPU time total\", "
            "which adds up the threads.",
      trace.step_starts.empty()
          ? "The trace marks no steps, so all of it counts as one run."
          : fmt::format("Times are means over the trace's {}.", plural(trace.steps(), "step"))};
  if (!uses_gpu && !trace.launches.empty()) {
    result.notes.emplace_back("The trace calls CUDA but times no kernel, so times are the host's.");
  }
  if (result.layers.empty()) {
    result.layers = make_rows(trace, spans, false);
    result.notes.emplace_back("There are so many calls that each operator's share a row.");
  }
  return {result};
}

}  // namespace lamina::readers
