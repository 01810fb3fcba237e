#include "profile/readers/readers.h"

// What `trtexec --exportProfile` writes.
namespace lamina::readers {
namespace {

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

Results read_trtexec(const Node& document) {
  if (!document.is_list() || !document.first()["count"]) return {};
  const std::optional<int64_t> runs = document.first()["count"].whole();
  Profile result{.source = "trtexec", .engine = {"TensorRT"}, .settings = {.device = "cuda"}};
  const std::vector<Node> items = document.items();
  for (const Node& item : std::span(items).subspan(1)) {
    const std::string name = item["name"].required().text();
    result.layers.push_back({.name = name,
                             .type = served_by_copy(name) ? "Reformat" : "",
                             .source_layers = tensorrt_layers(name),
                             .timing = {.time_ms = item["averageMs"].required().real(),
                                        .median_ms = item["medianMs"].real(),
                                        .repetitions = runs}});
  }
  result.total.timing = {.time_ms = result.layers_ms(), .repetitions = runs};
  result.notes.emplace_back("The total adds up the layers, which trtexec times one by one.");
  return {result};
}

}  // namespace lamina::readers
