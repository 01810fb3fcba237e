#include "image/output_summary.h"

#include "backends/reference/elements.h"
#include "core/error.h"
#include "image/classes.h"

namespace lamina {
namespace {

void rank(OutputSummary& summary, const Ranking& ranking) {
  const size_t classes = class_count(summary.type);
  if (classes == 0) return;
  summary.are_probabilities = true;
  for (size_t first = 0; first < summary.values.size(); first += classes) {
    const auto scores = std::span(summary.values).subspan(first, classes);
    summary.are_probabilities &= are_probabilities(scores);
    auto& row = summary.top.emplace_back();
    for (const int64_t index : top_classes(scores, ranking.top)) {
      row.push_back(
          {index, scores[index], ranking.labels.size() == classes ? ranking.labels[index] : ""});
    }
  }
}

void check_label_count(const NamedTensors& outputs, int64_t count) {
  std::string shapes;
  for (const auto& [name, tensor] : outputs) {
    if (class_count(tensor.type()) == count) return;
    shapes += fmt::format("; '{}' is {}", name, to_string(tensor.shape()));
  }
  fail("--labels has {} labels, but no output has that many classes{}", count, shapes);
}

}  // namespace

std::vector<double> values_of(const Tensor& tensor) {
  const reference::ElementReader elements(tensor);
  std::vector<double> values(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) values[i] = elements.get<double>(i);
  return values;
}

std::vector<OutputSummary> summarize(const NamedTensors& outputs,
                                     const std::optional<Ranking>& ranking,
                                     std::vector<Finding> findings) {
  const auto is_nothing = [](const Finding& finding) {
    return std::holds_alternative<std::monostate>(finding);
  };
  if (ranking && !ranking->labels.empty() &&
      std::all_of(findings.begin(), findings.end(), is_nothing)) {
    check_label_count(outputs, std::ssize(ranking->labels));
  }
  findings.resize(outputs.size());
  std::vector<OutputSummary> summaries;
  for (const auto& [name, tensor] : outputs) {
    OutputSummary summary{name, tensor.type(), {}, values_of(tensor)};
    summary.finding = std::move(findings[summaries.size()]);
    if (ranking && is_nothing(summary.finding)) rank(summary, *ranking);
    summaries.push_back(std::move(summary));
  }
  return summaries;
}

}  // namespace lamina
