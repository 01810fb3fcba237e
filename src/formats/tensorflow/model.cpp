#include "formats/tensorflow/model.h"

#include <charconv>
#include <unordered_set>

#include "core/error.h"

namespace lamina::tensorflow {
namespace {

using Lookup = std::unordered_set<std::string>;

// A loop's way back is no dependency. The op is refused later, with all the others.
void open_loops(std::vector<Node>& nodes) {
  const Links links(nodes);
  for (Node& node : nodes) {
    std::erase_if(node.inputs, [&](const std::string& input) {
      return links.writer(input).op == "NextIteration";
    });
  }
}

// Keeps the file's order where it can. A stack of our own allows any depth.
std::vector<Node> in_running_order(std::vector<Node> nodes) {
  enum class State : uint8_t { waiting, open, placed };
  const Links links(nodes);
  std::vector<State> states(nodes.size());
  std::vector<Node> sorted;
  std::vector<std::pair<size_t, size_t>> stack;  // a node, and its next input
  for (size_t root = nodes.size(); root-- > 0;) stack.emplace_back(root, 0);
  while (!stack.empty()) {
    const auto [index, input] = stack.back();
    stack.pop_back();
    if (states[index] == State::placed) continue;
    Node& node = nodes[index];
    if (input == 0 && states[index] == State::open) fail("{} depends on itself", describe(node));
    states[index] = input < node.inputs.size() ? State::open : State::placed;
    if (states[index] == State::placed) {
      sorted.push_back(std::move(node));
    } else {
      stack.emplace_back(index, input + 1);
      stack.emplace_back(&links.writer(node.inputs[input]) - nodes.data(), 0);
    }
  }
  return sorted;
}

int64_t output_index(const std::string& tensor) {
  const size_t colon = tensor.find(':');
  int32_t index = 0;
  if (colon == std::string::npos) return index;
  std::from_chars(tensor.data() + colon + 1, tensor.data() + tensor.size(), index);
  return index;
}

// A file shows how many outputs a node has only by an attribute, or by reading them.
void list_outputs(std::vector<Node>& nodes) {
  constexpr int64_t kMaxFurtherOutputs = 1 << 20;  // of all nodes together
  std::unordered_map<std::string, int64_t> last_read;
  for (const Node& node : nodes) {
    for (const std::string& input : node.inputs) {
      int64_t& last = last_read[node_name(input)];
      last = std::max(last, output_index(input));
    }
  }
  int64_t allowed = kMaxFurtherOutputs;
  for (Node& node : nodes) {
    const auto* stated = find_attribute<int64_t>(node, node.op == "Unpack" ? "num" : "num_split");
    const int64_t count = stated != nullptr ? *stated : last_read[node.name] + 1;
    if (count < 1 || count - 1 > allowed) fail("{} cannot have {} outputs", describe(node), count);
    allowed -= count - 1;
    node.outputs = {node.name};
    for (int64_t index = 1; index < count; ++index) {
      node.outputs.push_back(fmt::format("{}:{}", node.name, index));
    }
  }
}

// The nodes that nothing waits for, other than those that only check or order things.
Lookup find_ends(const std::vector<Node>& nodes) {
  Lookup ends;
  for (const Node& node : nodes) {
    if (node.op != "NoOp" && node.op != "Assert" && !node.inputs.empty()) ends.insert(node.name);
  }
  for (const Node& node : nodes) {
    for (const std::string& input : node.inputs) {
      if (node.op != "NoOp") ends.erase(node_name(input));
    }
  }
  return ends;
}

TensorInfo input_of(const Node& placeholder) {
  const auto* type = find_attribute<int64_t>(placeholder, "dtype");
  const DType dtype = type == nullptr ? DType::f32 : computed_type(to_dtype(*type));
  const auto* shape = find_attribute<Shape>(placeholder, "shape");
  if (shape == nullptr) {  // a flag of unknown rank is a switch, such as is_training
    return dtype == DType::boolean ? TensorInfo{placeholder.name, dtype}
                                   : dataflow::any_picture(placeholder.name, dtype);
  }
  TensorInfo input{placeholder.name, dtype, *shape};
  for (int64_t& dim : input.shape) dim = dim < 1 ? kFreeDim : dim;
  return input;
}

// An end that follows from constants alone is what freezing left behind, unless all do.
Names find_outputs(const std::vector<Node>& nodes, const Lookup& ends) {
  Lookup varying;
  Names outputs;
  Names constant_outputs;
  for (const Node& node : nodes) {
    const auto varies = [&](const std::string& input) { return varying.contains(input); };
    if (node.op.starts_with("Placeholder") && node.inputs.empty()) varying.insert(node.name);
    if (std::ranges::any_of(node.inputs, varies)) {
      varying.insert(node.outputs.begin(), node.outputs.end());
    }
    if (!ends.contains(node.name)) continue;
    Names& list = varies(node.outputs[0]) ? outputs : constant_outputs;
    list.insert(list.end(), node.outputs.begin(), node.outputs.end());
  }
  return outputs.empty() ? constant_outputs : outputs;
}

// What users feed where they decode pictures themselves.
void declare_decoded(dataflow::Model& model) {
  for (const Node& node : model.body.nodes) {
    if (node.op == "DecodeJpeg" || node.op == "DecodePng") {
      model.declared[node.name] = {node.name, DType::u8, Shape(3, kFreeDim)};
    }
  }
}

}  // namespace

DType to_dtype(int64_t attribute) {
  if (attribute < 0 || attribute > static_cast<int64_t>(DType::boolean)) {
    fail("an attribute holds {}, expected an element type", attribute);
  }
  return static_cast<DType>(attribute);
}

Prepared prepare(Definition definition, const NameSet& kept) {
  std::vector<Node>& nodes = definition.nodes;
  open_loops(nodes);
  const Lookup ends = find_ends(nodes);
  restore_dilations(nodes, kept);
  Prepared prepared{.decoded = replace_decoders(nodes, kept)};
  declare_pictures(nodes);
  nodes = in_running_order(std::move(nodes));
  list_outputs(nodes);
  resolve_conditions(nodes, kept);

  dataflow::Model& model = prepared.model;
  model.seeded.tensors = std::move(definition.seeded);
  for (Node& node : nodes) std::erase_if(node.inputs, is_control);
  model.body.outputs = find_outputs(nodes, ends);
  for (Node& node : nodes) {
    if (node.op == "Placeholder") {
      model.inputs.push_back(with_context(describe(node), [&] { return input_of(node); }));
    } else {
      model.body.nodes.push_back(std::move(node));
    }
  }
  declare_decoded(model);
  return prepared;
}

}  // namespace lamina::tensorflow
