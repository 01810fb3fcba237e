#include "formats/unsupported.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "core/error.h"

namespace lamina {
namespace {

using Names = std::vector<std::string>;

constexpr size_t kNamedLayers = 3;
constexpr size_t kWidestCut = 12;  // more tensors than this are no help

// A layer reads a tensor that an earlier one wrote.
struct Edge {
  size_t writer;
  size_t reader;
  std::string tensor;
};

struct Reach {
  bool is_computed = false;  // not a constant
  bool follows = false;      // is unsupported, or depends on a layer that is
  bool leads = false;        // is unsupported, or such a layer depends on it
};

class Wiring {
 public:
  Wiring(const std::vector<LayerOutline>& layers, const Names& inputs)
      : inputs_(inputs.begin(), inputs.end()) {
    std::unordered_map<std::string, size_t> writers;
    for (const LayerOutline& layer : layers) {
      const bool is_blocked = !layer.is_supported;
      Reach reach{is_blocked, is_blocked, is_blocked};
      for (const std::string& tensor : layer.inputs) {
        reach.is_computed |= inputs_.contains(tensor);
        const auto writer = writers.find(tensor);
        if (tensor.empty() || writer == writers.end()) continue;
        edges_.push_back({writer->second, reach_.size(), tensor});
        reach.is_computed |= reach_[writer->second].is_computed;
        reach.follows |= reach_[writer->second].follows;
      }
      for (const std::string& tensor : layer.outputs) {
        reach.is_computed |= inputs_.contains(tensor);
        writers[tensor] = reach_.size();
      }
      reach_.push_back(reach);
    }
    for (size_t index = edges_.size(); index-- > 0;) {
      reach_[edges_[index].writer].leads |= reach_[edges_[index].reader].leads;
    }
  }

  // The computed tensors that pass between a layer that has `side` and one that has not.
  Names border(bool Reach::* side) const {
    Names tensors;
    std::unordered_set<std::string> seen = inputs_;
    for (const Edge& edge : edges_) {
      const Reach& writer = reach_[edge.writer];
      if (writer.is_computed && writer.*side != reach_[edge.reader].*side &&
          seen.insert(edge.tensor).second) {
        tensors.push_back(edge.tensor);
      }
    }
    return tensors;
  }

 private:
  std::unordered_set<std::string> inputs_;
  std::vector<Edge> edges_;
  std::vector<Reach> reach_;
};

Names listed_by_op(const std::vector<LayerOutline>& layers) {
  std::map<std::string, Names> layers_by_op;
  for (const LayerOutline& layer : layers) {
    if (!layer.is_supported) layers_by_op[layer.type].push_back(layer.name);
  }
  Names parts;
  for (const auto& [op, names] : layers_by_op) {
    const auto named = std::span(names).first(std::min(names.size(), kNamedLayers));
    const size_t others = names.size() - named.size();
    parts.push_back(fmt::format("{} in '{}'{}", op, fmt::join(named, "', '"),
                                others > 0 ? fmt::format(" and {} more", others) : ""));
  }
  return parts;
}

std::string advice(std::string_view part, std::string_view option, const Names& tensors) {
  if (tensors.empty() || tensors.size() > kWidestCut) return "";
  return fmt::format(". The part {} them runs with {} {}", part, option, fmt::join(tensors, ","));
}

}  // namespace

void refuse_unsupported(const std::vector<LayerOutline>& layers, const Names& inputs) {
  const Names parts = listed_by_op(layers);
  if (parts.empty()) return;
  const Wiring wiring(layers, inputs);
  const std::string cuts = advice("before", "--outputs", wiring.border(&Reach::follows)) +
                           advice("after", "--inputs", wiring.border(&Reach::leads));
  fail("unsupported ops: {}{}", fmt::join(parts, "; "),
       cuts.empty() ? ". --inputs and --outputs can cut the graph at any tensor" : cuts);
}

}  // namespace lamina
