#include "passes/rewriter.h"

#include <utility>

#include "passes/constants.h"

namespace lamina {

void rewrite(Graph& graph, std::initializer_list<Rule> rules, bool fuse) {
  Rewriter(graph, fuse).run(rules);
}

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.values.size());
  for (const Port& output : graph.outputs) ++uses[output.value];
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kAbsent) ++uses[id];
    }
  }
  return uses;
}

std::optional<float> Rewriter::scalar(ValueId id) const {
  const Tensor* tensor = constant(id);
  if (tensor == nullptr || tensor->size() != 1 || tensor->dtype() != DType::f32) return {};
  return tensor->values<float>()[0];
}

const Node* Rewriter::writer(ValueId id) const {
  return id == kAbsent || links_[id].writer == nullptr ? nullptr : &links_[id].writer->node;
}

const Node* Rewriter::producer(ValueId id) const {
  // Bounds the lists of layers and the nesting of deferred weights, which keeps the work linear.
  constexpr size_t kMaxLayers = 64;
  const Node* node = writer(id);
  if (node == nullptr || node->layers.size() >= kMaxLayers) return nullptr;
  return fuse_ || node->layers == current_->node.layers ? node : nullptr;
}

const Node* Rewriter::sole_producer(ValueId id) const {
  return id != kAbsent && links_[id].uses == 1 ? producer(id) : nullptr;
}

int Rewriter::birth(ValueId id) const {
  return writer(id) == nullptr ? -1 : links_[id].writer->position;
}

ValueId Rewriter::add(Op op, std::vector<ValueId> inputs, std::vector<LayerId> layers) {
  Node node = graph_.make_node(std::move(op), std::move(inputs), std::move(layers));
  if (std::optional<Tensor> tensor = fold(graph_, node)) {
    const ValueId id = add_constant(std::move(*tensor));
    // Gradients must still find their way to the parameters.
    if (!graph_.parameters.empty()) graph_.derivations.push_back({node.op, node.inputs, {id}});
    return id;
  }
  added_.push_back(&adopt(std::move(node)));
  return added_.back()->node.output();
}

ValueId Rewriter::add_constant(Tensor tensor) {
  const ValueId id = graph_.add_constant(std::move(tensor));
  links_.resize(graph_.values.size());
  return id;
}

Rewriter::Rewriter(Graph& graph, bool fuse)
    : graph_(graph), fuse_(fuse), links_(graph.values.size()) {
  for (Node& node : graph.nodes) pending_.push_back(&adopt(std::move(node)));
  graph.nodes.clear();
  std::reverse(pending_.begin(), pending_.end());
  for (const Port& output : graph.outputs) ++links_[output.value].uses;
  for (Entry* entry : pending_) remove_if_unused(*entry);
}

void Rewriter::run(std::initializer_list<Rule> rules) {
  std::vector<Entry*> visited;
  while (!pending_.empty()) {
    current_ = pending_.back();
    pending_.pop_back();
    if (!current_->alive) continue;
    Node& node = current_->node;
    for (ValueId& id : node.inputs) id = resolve(id);
    const auto applies = [this](Rule rule) { return apply(rule); };
    if (node.outputs.size() == 1 && std::any_of(rules.begin(), rules.end(), applies)) continue;
    current_->position = static_cast<int>(visited.size());
    visited.push_back(current_);
  }
  for (Entry* entry : visited) {
    if (entry->alive) graph_.nodes.push_back(std::move(entry->node));
  }
  for (Port& output : graph_.outputs) output.value = resolve(output.value);
}

bool Rewriter::apply(Rule rule) {
  added_.clear();
  const ValueId replacement = rule(*this, current_->node);
  if (replacement == kAbsent) return false;
  Links& old = links_[current_->node.output()];
  old.replacement = replacement;
  links_[replacement].uses += std::exchange(old.uses, 0);
  credit(remove_if_unused(*current_));
  pending_.insert(pending_.end(), added_.rbegin(), added_.rend());
  return true;
}

Rewriter::Entry& Rewriter::adopt(Node node) {
  Entry& entry = entries_.emplace_back(Entry{std::move(node)});
  links_.resize(graph_.values.size());
  for (const ValueId id : entry.node.outputs) links_[id].writer = &entry;
  for (const ValueId id : entry.node.inputs) {
    if (id != kAbsent) ++links_[id].uses;
  }
  return entry;
}

ValueId Rewriter::resolve(ValueId id) const {
  while (id != kAbsent && links_[id].replacement != kAbsent) id = links_[id].replacement;
  return id;
}

// Also removes the producers that this leaves unused. Returns the layers of all that went.
std::vector<LayerId> Rewriter::remove_if_unused(Entry& entry) {
  const auto is_used = [&](ValueId id) { return links_[id].uses > 0; };
  std::vector<LayerId> layers;
  for (std::vector<Entry*> stack{&entry}; !stack.empty();) {
    Entry& next = *stack.back();
    stack.pop_back();
    const Node& node = next.node;
    if (!next.alive || std::any_of(node.outputs.begin(), node.outputs.end(), is_used)) continue;
    next.alive = false;
    layers.insert(layers.end(), node.layers.begin(), node.layers.end());
    for (const ValueId id : node.inputs) {
      if (id == kAbsent) continue;
      Links& input = links_[id];
      if (--input.uses == 0 && input.writer != nullptr) stack.push_back(input.writer);
    }
  }
  return layers;
}

void Rewriter::credit(std::vector<LayerId> layers) {
  if (!fuse_ || added_.empty()) return;
  std::sort(layers.begin(), layers.end());
  for (const LayerId layer : layers) {
    const auto has_layer = [&](const Entry* entry) {
      const std::vector<LayerId>& known = entry->node.layers;
      return std::find(known.begin(), known.end(), layer) != known.end();
    };
    if (std::none_of(added_.begin(), added_.end(), has_layer)) {
      added_.back()->node.layers.push_back(layer);
    }
  }
}

}  // namespace lamina
