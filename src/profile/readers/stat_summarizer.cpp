#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "core/error.h"
#include "profile/readers/readers.h"

// TensorFlow's StatSummarizer as it printed in 2016.
namespace lamina::readers {
namespace {

struct Row {
  double first;
  double average;
  std::string type;
  std::string name;
};
using Rows = std::vector<Row>;

// "54257.280 313.60069932.800 0.244% 42.512% Relu mixed/conv". Wide numbers touch, but each has
// three decimals.
Row parse_row(const Line& line) {
  std::string_view rest = line.text;
  std::array<double, 3> numbers{};
  for (double& number : numbers) {
    const size_t size = std::min(rest.find_first_of(".,"), rest.size()) + 4;
    if (size > rest.size()) line.expected("three times, two shares and a node");
    number = line.real(rest.substr(0, size));
    rest = trim(rest.substr(size));
  }
  const Words words = split(rest);
  if (words.size() < 3 || !words[0].ends_with('%') || !words[1].ends_with('%')) {
    line.expected("three times, two shares and a node");
  }
  const size_t name = words.size() == 3 ? 2 : 3;  // _SOURCE has no type
  return {numbers[1], numbers[2], span_of(words, 2, name), span_of(words, name, words.size())};
}

// The rows under the first of these titles that the log has.
Rows table(const Log& log, std::string_view title, std::string_view other_title) {
  const Line* heading = log.find(title);
  if (heading == nullptr) heading = log.find(other_title);
  if (heading == nullptr) return {};
  Rows rows;
  for (const Line& line : std::span(log.lines).subspan(heading - log.lines.data() + 1)) {
    if (line.after("[start]")) continue;
    if (!contains(line.text, "% ") || !parse_figure(line.text.substr(0, 1))) break;
    rows.push_back(parse_row(line));
  }
  return rows;
}

// A program that records many executions as one run gets sums for averages. A node allocates the
// same each time, so its average over its first allocation then is the number of executions.
int64_t executions_per_run(const Rows& memory) {
  std::vector<double> ratios;
  for (const Row& row : memory) {
    if (row.first >= 1) ratios.push_back(row.average / row.first);
  }
  if (ratios.empty()) return 1;
  std::sort(ratios.begin(), ratios.end());
  const double count = std::round(ratios[ratios.size() / 2]);
  const auto agreeing = std::count_if(ratios.begin(), ratios.end(), [&](double ratio) {
    return std::abs(ratio - count) <= 0.001 * count;
  });
  return count > 1 && 4 * agreeing >= 3 * std::ssize(ratios) ? std::llround(count) : 1;
}

// A first run is the slowest, so averages far above it are sums.
bool seem_to_be_sums(const Rows& times) {
  double excess = 0;
  for (const Row& row : times) excess += row.average - 5 * row.first;
  return excess > 0;
}

std::optional<int64_t> count_runs(const Log& log) {
  for (const Line& line : log.lines) {
    const Words words = split(line.text, " runs, avg ");
    if (words.size() == 2 && parse_figure(words[0])) return line.whole(words[0]);
  }
  return std::nullopt;
}

}  // namespace

Results read_stat_summarizer(const Log& log) {
  const Rows times = table(log, "= By run order (ms) =", "= Top by duration in ms =");
  if (times.empty()) return {};
  const Rows memory = table(log, "= By run order (KB) =", "= Top by memory usage in KB =");
  const int64_t executions = executions_per_run(memory);
  const auto per_execution = [&](double sum) { return sum / static_cast<double>(executions); };
  const std::optional<int64_t> repetitions = executions > 1 ? executions : count_runs(log);

  std::map<std::string, double> kilobytes;
  for (const Row& row : memory) kilobytes[row.name] = per_execution(row.average);
  Profile result{.source = "TensorFlow StatSummarizer",
                 .model = {.format = "tensorflow"},
                 .engine = {"TensorFlow"}};
  for (const Row& row : times) {
    LayerRecord& layer =
        result.layers.emplace_back(LayerRecord{.name = row.name, .type = row.type});
    layer.timing = {.time_ms = per_execution(row.average), .repetitions = repetitions};
    if (const auto found = kilobytes.find(row.name); found != kilobytes.end()) {
      layer.allocated_bytes = std::llround(found->second * 1000);
    }
  }

  if (executions > 1) {
    result.notes.push_back(fmt::format(
        "The log's averages are sums over {0} runs, recorded as one. They are divided by {0} here.",
        executions));
  }
  if (memory.empty() && seem_to_be_sums(times)) {
    result.notes.emplace_back(
        "The log's averages seem to be sums over many runs, so only the shares can be trusted. "
        "Its memory table, which is missing, would tell how many.");
  } else if (const Line* line = log.find("Total time (us):")) {
    const auto us =
        contains(line->text, " avg=") ? line->real_after(" avg=") : line->real_after("curr=");
    if (us)
      result.total.timing = {.time_ms = per_execution(*us) / 1000, .repetitions = repetitions};
    result.notes.emplace_back("The total adds up the nodes. They overlap, so it is not wall time.");
  }
  if (const Line* line = log.find(" nodes observed")) {
    const double observed = line->real_after("nodes defined").value_or(0);
    if (static_cast<double>(times.size()) < observed) {
      result.notes.push_back(fmt::format("The log has {} of {} nodes.", times.size(), observed));
    }
  }
  return {result};
}

}  // namespace lamina::readers
