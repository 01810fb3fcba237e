#include "formats/onnx/writer.h"

#include <cstring>

#include "backends/reference/evaluate.h"
#include "formats/onnx/spelled_out.h"
#include "formats/onnx/writer/step.h"
#include "graph/counted.h"

namespace lamina::onnx {
namespace writer {
namespace {

using GraphNode = lamina::Node;

// The oldest that has all the ops that most networks need, since more engines read it.
int64_t choose_opset(const Graph& graph) {
  const auto needs_newer = [&](const GraphNode& node) {
    const auto* pad = std::get_if<Pad>(&node.op);
    const auto* pool = std::get_if<Pool>(&node.op);
    return (pad != nullptr && pad->mode == Pad::Mode::wrap) ||
           (pool != nullptr && pool->window.dilations != Pair{1, 1}) ||
           (std::holds_alternative<Quantize>(node.op) &&
            size_of(graph.type(node.output()).dtype) > 1) ||
           (std::holds_alternative<Dequantize>(node.op) &&
            size_of(graph.type(node.inputs[0]).dtype) == 2);
  };
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), needs_newer) ? 21 : 17;
}

// Of the nodes of one layer, the last of the highest rank gets the layer's name.
int rank_of(const Node& node) {
  static const std::map<std::string_view, int> kRanks{
      {"Conv", 2},       {"ConvTranspose", 2},     {"Gemm", 2},    {"MatMul", 2},
      {"Transpose", -1}, {"DequantizeLinear", -1}, {"Reshape", 0}, {"Identity", -1}};
  const auto found = kRanks.find(node.op);
  return found == kRanks.end() ? 1 : found->second;
}

void name_nodes(std::vector<Node>& nodes) {
  std::unordered_map<std::string, const Node*> principals;
  for (const Node& node : nodes) {
    const Node*& principal = principals[node.name];
    if (principal == nullptr || rank_of(node) >= rank_of(*principal)) principal = &node;
  }
  NamePool names;
  for (const auto& principal : principals) names.take(principal.first);
  for (Node& node : nodes) {
    if (principals[node.name] != &node) node.name = names.take(node.name + "/" + node.op);
  }
}

void drop_unread_initializers(Draft& draft) {
  std::unordered_set<std::string_view> read;
  for (const Node& node : draft.nodes) read.insert(node.inputs.begin(), node.inputs.end());
  std::erase_if(draft.initializers, [&](const auto& entry) { return !read.contains(entry.first); });
}

class Writer {
 public:
  Writer(const Graph& graph, const std::vector<Graph>& resized)
      : graph_(graph),
        variants_{&graph},
        draft_(choose_opset(graph)),
        names_(graph.values.size()),
        counted_(graph.values.size()) {
    for (const Graph& other : resized) {
      if (!has_same_nodes(graph, other)) fail("its layers change with the input's size");
      variants_.push_back(&other);
    }
  }

  std::string run(const WriteOptions& options) && {
    std::vector<Declaration> inputs;
    inputs.reserve(graph_.inputs.size());
    for (size_t port = 0; port < graph_.inputs.size(); ++port) inputs.push_back(add_input(port));
    const Names output_names = name_results();
    for (const auto& [name, id, blobs] : graph_.parameters) {
      if (const Tensor* tensor = graph_.constant(id); tensor != nullptr && names_[id].empty()) {
        names_[id] =
            draft_.initializers.emplace_back(draft_.tensor_names.take(name), *tensor).first;
      }
    }
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      with_context(graph_.describe(graph_.nodes[index]), [&] { add_node(index); });
    }
    std::vector<Declaration> outputs;
    outputs.reserve(output_names.size());
    for (size_t port = 0; port < output_names.size(); ++port) {
      outputs.push_back(add_output(port, output_names[port]));
    }
    draft_.metadata.insert(options.metadata.begin(), options.metadata.end());
    name_nodes(draft_.nodes);
    drop_unread_initializers(draft_);
    return encode(draft_, options.name, inputs, outputs);
  }

 private:
  // The dimensions of the value that `find` picks from each graph.
  template <class Find>
  std::vector<Trace> dimensions(const Find& find) const {
    const ValueId id = find(graph_);
    if (id == kAbsent) return {};
    std::vector<Trace> sizes(graph_.type(id).rank());
    for (const Graph* variant : variants_) {
      const Shape& shape = variant->shape(find(*variant));
      for (size_t axis = 0; axis < sizes.size(); ++axis) sizes[axis].push_back(shape.at(axis));
    }
    if (counted_[id]) sizes[counted_[id]->axis].assign(variants_.size(), kFreeDim);
    return sizes;
  }

  Declaration declare(const std::string& name, DType dtype, const std::vector<Trace>& sizes) {
    Declaration port{{name, dtype}};
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const Trace& size = sizes[axis];
      port.info.shape.push_back(is_fixed(size) ? size[0] : kFreeDim);
      if (port.info.shape.back() != kFreeDim) continue;
      const auto known = free_names_.find(size);
      port.free_dimensions.push_back(known != free_names_.end() ? known->second
                                                                : fmt::format("{}_{}", name, axis));
    }
    return port;
  }

  Declaration add_input(size_t index) {
    const Port& port = graph_.inputs[index];
    const auto sizes = dimensions([&](const Graph& graph) { return graph.inputs[index].value; });
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (is_fixed(sizes[axis]) || free_names_.contains(sizes[axis])) continue;
      const bool is_last = axis + 1 == sizes.size() || is_fixed(sizes[axis + 1]);
      free_names_[sizes[axis]] = axis_names_.take(axis == 0 ? "batch"
                                                  : is_last ? "width"
                                                            : "height");
    }
    names_[port.value] = draft_.tensor_names.take(port.name);
    draft_.note_dimensions(names_[port.value], sizes);
    return declare(names_[port.value], graph_.type(port.value).dtype, sizes);
  }

  // The model's outputs keep their names, and then the layers' do. Of layers that work in place,
  // the last has the name, as it has in the source. Gives the names of the model's outputs.
  Names name_results() {
    Names outputs;
    for (const Port& port : graph_.outputs) {
      if (port.counts) continue;
      std::string& name = names_[port.value];
      outputs.push_back(name == port.name ? name : draft_.tensor_names.take(port.name));
      if (name.empty() && graph_.constant(port.value) == nullptr) name = outputs.back();
    }
    std::vector<bool> named(graph_.layers.size());
    for (size_t index = graph_.nodes.size(); index-- > 0;) {
      const GraphNode& node = graph_.nodes[index];
      if (node.layers.empty()) continue;
      const LayerId last = *std::max_element(node.layers.begin(), node.layers.end());
      const std::vector<TensorInfo>& results = graph_.layers[last].outputs;
      std::string& name = names_[node.output()];
      if (name.empty() && !named[last] && results.size() == 1) {
        name = draft_.tensor_names.take(results[0].name);
      }
      named[last] = true;
    }
    return outputs;
  }

  // A constant that grows with the input can only be written if it repeats itself.
  std::string constant(const Tensor& whole, const std::vector<Trace>& sizes, const char* role) {
    if (std::all_of(sizes.begin(), sizes.end(), is_fixed)) return draft_.constant(whole, role);
    Tensor cell = whole;
    for (int axis = 0; axis < std::ssize(sizes); ++axis) {
      if (!is_fixed(sizes[axis])) cell = reference::evaluate(Slice{axis, 0, 1}, {cell})[0];
    }
    const Tensor repeated = reference::evaluate(Broadcast{whole.shape()}, {cell})[0];
    if (std::memcmp(repeated.data(), whole.data(), whole.byte_size()) != 0) {
      fail("it has a table that depends on the input's size");
    }
    return draft_.add("Expand", {draft_.constant(cell, role), draft_.computed_list(sizes)});
  }

  std::string read(ValueId id, const std::vector<Trace>& sizes, const char* role = "constant") {
    if (id == kAbsent) return "";
    if (const Tensor* tensor = graph_.constant(id); tensor != nullptr && names_[id].empty()) {
      names_[id] = constant(*tensor, sizes, role);
    }
    return names_[id];
  }

  Step gather(size_t index) {
    const GraphNode& node = graph_.nodes[index];
    Step step{.draft = draft_, .graph = graph_, .node = node};
    for (const Graph* variant : variants_) step.ops.push_back(&variant->nodes[index].op);
    const bool is_linear =
        std::holds_alternative<Conv>(node.op) || std::holds_alternative<Dense>(node.op);
    std::vector<std::optional<CountedAxis>> axes;
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const ValueId id = node.inputs[input];
      step.input_shapes.push_back(
          dimensions([&](const Graph& graph) { return graph.nodes[index].inputs[input]; }));
      const char* role = !is_linear ? "constant" : input == kBias ? "bias" : "weights";
      step.inputs.push_back(read(id, step.input_shapes.back(), role));
      axes.push_back(id == kAbsent ? std::nullopt : counted_[id]);
    }
    counted_[node.output()] = follow_counted_axis(graph_, node, axes);
    step.shape = dimensions([&](const Graph& graph) { return graph.nodes[index].output(); });
    return step;
  }

  void add_node(size_t index) {
    const GraphNode& node = graph_.nodes[index];
    if (!node.layers.empty()) last_layer_ = graph_.layers[node.layers.front()].name;
    draft_.layer = last_layer_;
    if (node.layers.empty()) draft_.layer += fmt::format("/{}", op_name(node.op));
    Step step = gather(index);
    const size_t first = draft_.nodes.size();
    const size_t first_constant = draft_.initializers.size();
    const std::string result = std::visit(
        [&](const auto& op) -> std::string {
          if constexpr (requires { write(step, op); }) return write(step, op);
          fail("ONNX has no form for {}", op.kName);
        },
        node.op);
    std::string& name = names_[node.output()];
    name.empty() ? void(name = result) : rename(result, name, first);
    draft_.note_dimensions(name, step.shape);
    if (const auto* op = std::get_if<DetectionOutput>(&node.op)) {
      note_spelled_out(*op, step.inputs, std::span(draft_.nodes).subspan(first),
                       {draft_.initializers.begin() + first_constant, draft_.initializers.end()},
                       draft_.metadata);
    }
  }

  // Only the nodes from `first` on have seen the old name.
  void rename(const std::string& old, const std::string& name, size_t first) {
    if (draft_.nodes.size() == first || draft_.nodes.back().outputs.back() != old) {
      draft_.add("Identity", {old});
    }
    draft_.nodes.back().outputs.back() = name;
  }

  Declaration add_output(size_t index, const std::string& name) {
    const ValueId id = graph_.outputs[index].value;
    const auto sizes = dimensions([&](const Graph& graph) { return graph.outputs[index].value; });
    draft_.layer = name;
    if (const std::string value = read(id, sizes); value != name) {
      rename(value, name, draft_.nodes.size());
    }
    return declare(name, graph_.type(id).dtype, sizes);
  }

  const Graph& graph_;
  std::vector<const Graph*> variants_;
  Draft draft_;
  Names names_;  // by value
  std::vector<std::optional<CountedAxis>> counted_;
  std::map<Trace, std::string> free_names_;
  NamePool axis_names_;
  std::string last_layer_ = "input";
};

}  // namespace
}  // namespace writer

bool has_same_nodes(const Graph& a, const Graph& b) {
  const auto is_alike = [&](ValueId in_a, ValueId in_b) {
    if (in_a == kAbsent || in_b == kAbsent) return in_a == in_b;
    return a.type(in_a).rank() == b.type(in_b).rank() &&
           (a.constant(in_a) == nullptr) == (b.constant(in_b) == nullptr);
  };
  const auto is_twin = [&](const lamina::Node& of_a, const lamina::Node& of_b) {
    return of_a.op.index() == of_b.op.index() && is_alike(of_a.output(), of_b.output()) &&
           std::equal(of_a.inputs.begin(), of_a.inputs.end(), of_b.inputs.begin(),
                      of_b.inputs.end(), is_alike);
  };
  return a.inputs.size() == b.inputs.size() && a.outputs.size() == b.outputs.size() &&
         std::equal(a.nodes.begin(), a.nodes.end(), b.nodes.begin(), b.nodes.end(), is_twin);
}

std::string serialize(const Graph& graph, const WriteOptions& options) {
  return writer::Writer(graph, options.resized).run(options);
}

}  // namespace lamina::onnx
