#include "formats/dataflow/cut.h"

#include <algorithm>
#include <unordered_set>

#include "core/error.h"
#include "core/suggest.h"

namespace lamina::dataflow {
namespace {

using NameSet = std::unordered_set<std::string>;

// Drops the nodes and node outputs that the body's outputs do not need, or that are `given`.
// Returns the names that the body then reads and does not write.
NameSet prune(Body& body, const NameSet& given) {
  NameSet needed(body.outputs.begin(), body.outputs.end());
  std::vector<Node> kept;
  std::reverse(body.nodes.begin(), body.nodes.end());
  for (Node& node : body.nodes) {
    bool is_needed = false;
    for (std::string& output : node.outputs) {
      if (output.empty() || given.contains(output) || needed.erase(output) == 0) output.clear();
      is_needed = is_needed || !output.empty();
    }
    if (!is_needed) continue;
    needed.insert(node.inputs.begin(), node.inputs.end());
    for (Body& branch : node.branches) needed.merge(prune(branch, {}));
    kept.push_back(std::move(node));
  }
  body.nodes.assign(std::move_iterator(kept.rbegin()), std::move_iterator(kept.rend()));
  return needed;
}

NameSet tensor_names(const Model& model) {
  NameSet names;
  const auto add = [&](const std::string& name) {
    if (!name.empty() && !names.insert(name).second) fail("tensor '{}' is defined twice", name);
  };
  for (const TensorInfo& input : model.inputs) add(input.name);
  for (const Node& node : model.body.nodes) {
    for (const std::string& output : node.outputs) add(output);
  }
  return names;
}

[[noreturn]] void refuse_name(const std::string& name, const NameSet& known) {
  Names sorted(known.begin(), known.end());
  std::ranges::sort(sorted);
  fail("there is no tensor named '{}'{}", name, did_you_mean(name, sorted));
}

// Gives the names in their first order, each once.
Names checked(const Names& names, const NameSet& known) {
  Names distinct;
  NameSet seen;
  for (const std::string& name : names) {
    if (!known.contains(name)) refuse_name(name, known);
    if (seen.insert(name).second) distinct.push_back(name);
  }
  return distinct;
}

}  // namespace

Model cut(const Model& model, const Names& inputs, const Names& outputs) {
  const NameSet known = tensor_names(model);
  const NameSet given(inputs.begin(), inputs.end());
  Model part{.body = model.body, .seeded = model.seeded};
  part.body.outputs = checked(outputs.empty() ? model.body.outputs : outputs, known);
  if (part.body.outputs.empty()) fail("the model has no outputs");
  const NameSet needed = prune(part.body, given);

  for (const std::string& name : checked(inputs, known)) {
    if (!needed.contains(name)) fail("no output depends on the input '{}'", name);
    part.inputs.push_back({name});
    part.seeded.tensors.erase(name);
  }
  const bool is_whole = inputs.empty() && outputs.empty();
  for (const TensorInfo& input : model.inputs) {
    if (!given.contains(input.name) && (is_whole || needed.contains(input.name))) {
      part.inputs.push_back(input);
    }
  }
  return part;
}

}  // namespace lamina::dataflow
