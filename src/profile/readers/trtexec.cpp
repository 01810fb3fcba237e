#include <algorithm>

#include "profile/readers/readers.h"

// What `trtexec --exportProfile` writes, and what `--dumpProfile` prints.
namespace lamina::readers {
namespace {

using Lines = std::span<const Line>;

constexpr std::string_view kTitle = "=== Profile (";

// The name of the layers that a copy serves, or nothing if this is no copy.
std::optional<std::string_view> served_by_copy(std::string_view name) {
  if (name.starts_with("Reformatting CopyNode for ") && contains(name, " to ")) {
    return name.substr(name.find(" to ") + 4);
  }
  for (const std::string_view mark : {" input reformatter ", " output reformatter "}) {
    if (contains(name, mark)) return name.substr(0, name.rfind(mark));
  }
  return remove_suffix(name, " copy") ? std::optional(name) : std::nullopt;
}

Profile start(std::optional<int64_t> runs) {
  return {.source = "trtexec",
          .engine = {"TensorRT"},
          .settings = {.device = "cuda"},
          .total = {.timing = {.repetitions = runs}}};
}

void add_row(Profile& result, const std::string& name, double ms, std::optional<double> median_ms) {
  result.layers.push_back(
      {.name = name,
       .type = served_by_copy(name) ? "Reformat" : "",
       .source_layers = tensorrt_layers(name),
       .timing = {
           .time_ms = ms, .median_ms = median_ms, .repetitions = result.total.timing.repetitions}});
}

void finish(Profile& result) {
  result.total.timing.time_ms = result.layers_ms();
  result.notes.emplace_back("The total adds up the layers, which trtexec times one by one.");
}

// A title, a header, and rows up to "Total". A row has a sum, an average, perhaps a median, and a
// share, with the name before or after them. The sum has more digits than the average.
Profile read_table(Lines lines) {
  const int64_t runs = lines[0].whole(split(*lines[0].after(kTitle)).front());
  if (runs < 1) lines[0].expected("at least one iteration");
  const bool is_name_first = lines[1].after("Layer").has_value();
  const bool has_median = contains(lines[1].text, "Median");
  const size_t figures = has_median ? 4 : 3;
  if (!is_name_first && !lines[1].text.ends_with("Layer")) lines[1].expected("a header with Layer");
  Profile result = start(runs);
  for (const Line& line : lines.subspan(2)) {
    const Words words = split(line.text);
    if (words.size() <= figures || line.after(kTitle)) break;
    const size_t sum = is_name_first ? words.size() - figures : 0;
    const auto is_number = [](std::string_view word) {
      return parse_figure(word.substr(0, 1)).has_value();
    };
    if (!std::all_of(&words[sum], &words[sum] + figures, is_number)) break;
    const std::string name =
        is_name_first ? span_of(words, 0, sum) : span_of(words, figures, words.size());
    if (name == "Total") {
      finish(result);
      return result;
    }
    add_row(result, name, line.real(words[sum]) / static_cast<double>(runs),
            has_median ? std::optional(line.real(words[sum + 2])) : std::nullopt);
  }
  result.notes.emplace_back("The table ends before its total, so layers may be missing.");
  return result;
}

}  // namespace

std::vector<std::string> tensorrt_layers(std::string_view name) {
  std::vector<std::string> layers;
  for (const std::string_view branch : split(served_by_copy(name).value_or(name), " || ")) {
    for (const std::string_view fused : split(branch, " + ")) {
      // Pointwise layers nest, as in "PWN(PWN(Sigmoid_1), Mul_2)".
      for (std::string_view layer : split(fused, ", ")) {
        while (remove_prefix(layer, "PWN(")) {
        }
        if (contains(branch, "PWN(")) layer = layer.substr(0, layer.find_last_not_of(')') + 1);
        layers.emplace_back(layer);
      }
    }
  }
  return layers;
}

Results read_trtexec_json(const Node& document) {
  if (!document.is_list() || !document.first()["count"]) return {};
  Profile result = start(document.first()["count"].whole());
  const std::vector<Node> items = document.items();
  for (const Node& item : std::span(items).subspan(1)) {
    add_row(result, item["name"].required().text(), *item["averageMs"].required().real(),
            item["medianMs"].real());
  }
  finish(result);
  return {result};
}

Results read_trtexec_log(const Log& log) {
  Results results;
  for (Lines rest = log.lines; rest.size() > 1; rest = rest.subspan(1)) {
    if (rest.front().after(kTitle)) results.push_back(read_table(rest));
  }
  return results;
}

}  // namespace lamina::readers
