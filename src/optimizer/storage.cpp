#include "optimizer/storage.h"

#include "passes/rewriter.h"

namespace lamina::optimizer {
namespace {

class Planner {
 public:
  Planner(const Graph& graph, const std::vector<bool>& in_float)
      : graph_(graph),
        in_float_(in_float),
        storage_{std::vector<Storage::Value>(graph.values.size()),
                 std::vector<bool>(graph.nodes.size())},
        wanted_(graph.values.size()),
        activated_(graph.values.size(), kAbsent) {
    for (ValueId id = 0; id < std::ssize(graph.values); ++id) storage_.values[id].group = id;
  }

  Storage run() && {
    look_at_readers();
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      if (!in_float_[index]) storage_.reads_stored[index] = place(graph_.nodes[index]);
    }
    for (ValueId id = 0; id < std::ssize(storage_.values); ++id)
      storage_.values[id].group = root(id);
    return std::move(storage_);
  }

 private:
  void look_at_readers() {
    const std::vector<int> uses = count_uses(graph_);
    for (size_t index = graph_.nodes.size(); index-- > 0;) {
      const Node& node = graph_.nodes[index];
      if (in_float_[index]) continue;
      const bool is_integer = can_be_integer(graph_, node);
      if (is_integer) storage_.values[node.inputs[kData]].is_stored = true;
      if (is_op<Unary>(&node) && uses[node.inputs[0]] == 1)
        activated_[node.inputs[0]] = node.output();
      for (const ValueId id : node.inputs) {
        if (id != kAbsent && (is_integer || wanted_[node.output()])) wanted_[id] = true;
      }
    }
  }

  // Gives whether the node works on integers.
  bool place(const Node& node) {
    const auto is_stored = [&](ValueId id) {
      return id != kAbsent && storage_.values[id].is_stored;
    };
    const auto is_constant = [&](ValueId id) { return graph_.constant(id) != nullptr; };
    const std::vector<ValueId>& inputs = node.inputs;
    const ValueId output = node.output();
    const auto* binary = op_of<Binary>(&node);
    const auto* pool = op_of<Pool>(&node);
    const auto* reduce = op_of<Reduce>(&node);
    const bool is_sum = binary != nullptr && binary->kind == Binary::Kind::add &&
                        graph_.shape(inputs[0]) == graph_.shape(inputs[1]) &&
                        is_stored(inputs[0]) && is_stored(inputs[1]);
    if (can_be_integer(graph_, node) || is_sum) {
      store_result(activated_[output] == kAbsent ? output : activated_[output]);
      return true;
    }
    if (!wanted_[output] || std::none_of(inputs.begin(), inputs.end(), is_stored) ||
        std::any_of(inputs.begin(), inputs.end(), is_constant)) {
      return false;
    }
    const bool selects = is_op<Reshape, Transpose, Slice, Concat>(&node) ||
                         (pool != nullptr && pool->kind == Pool::Kind::max);
    const bool averages =
        pool != nullptr || (reduce != nullptr && reduce->kind == Reduce::Kind::mean &&
                            reduce->axes == std::vector{2, 3});
    if (!selects && !averages) return false;
    store_result(output);
    for (const ValueId id : inputs) {
      if (selects && id != kAbsent) tie(id, output);
    }
    return true;
  }

  void store_result(ValueId id) {
    if (wanted_[id]) storage_.values[id].is_stored = storage_.values[id].is_only_stored = true;
  }

  void tie(ValueId a, ValueId b) {
    storage_.values[a].is_stored = true;
    const auto [first, second] = std::minmax({root(a), root(b)});
    storage_.values[second].group = first;
  }

  ValueId root(ValueId id) const {
    while (storage_.values[id].group != id) id = storage_.values[id].group;
    return id;
  }

  const Graph& graph_;
  const std::vector<bool>& in_float_;
  Storage storage_;
  std::vector<bool> wanted_;        // whether a value leads to a layer that reads integers
  std::vector<ValueId> activated_;  // the result of the Unary that is a value's only reader
};

}  // namespace

bool can_be_integer(const Graph& graph, const Node& node) {
  return is_op<Conv, Dense>(&node) && graph.constant(node.inputs[kWeights]) != nullptr &&
         (node.input(kBias) == kAbsent || graph.constant(node.inputs[kBias]) != nullptr);
}

Storage plan_storage(const Graph& graph, const std::vector<bool>& in_float) {
  return Planner(graph, in_float).run();
}

}  // namespace lamina::optimizer
