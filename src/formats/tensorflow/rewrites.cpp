#include "formats/tensorflow/rewrites.h"

#include <unordered_set>

namespace lamina::tensorflow {
namespace {

constexpr int kLongestWalk = 32;

bool is_any(const Node* node, std::initializer_list<std::string_view> ops) {
  return node != nullptr && std::ranges::find(ops, node->op) != ops.end();
}

bool is_convolution(const Node* node) {
  return is_any(node, {"Conv2D", "DepthwiseConv2dNative", "_FusedConv2D"});
}

bool has_data_inputs(const Node* node, int64_t count) {
  return node != nullptr && std::ranges::none_of(node->inputs, is_control) &&
         std::ssize(node->inputs) == count;
}

bool has_text(const Node& node, std::string_view name, std::string_view text) {
  const auto* value = find_attribute<std::string>(node, name);
  return value != nullptr && *value == text;
}

// The constant that a tensor is a copy or a conversion of.
const Tensor* stored_form(const Links& links, const std::string& tensor) {
  const Node* node = &links.writer(tensor);
  for (int step = 0; step < kLongestWalk && !node->inputs.empty(); ++step) {
    if (!is_any(node, {"Identity", "Cast", "Dequantize"})) break;
    node = &links.writer(node->inputs[0]);
  }
  return node->op == "Const" ? find_attribute<Tensor>(*node, "value") : nullptr;
}

bool have_equal_values(const Links& links, const std::string& first, const std::string& second) {
  const Tensor* a = stored_form(links, first);
  const Tensor* b = stored_form(links, second);
  return a != nullptr && b != nullptr && a->type() == b->type() && a->shape() == Shape{2} &&
         std::equal(a->data(), a->data() + a->byte_size(), b->data());
}

bool visits_every_pixel(const Node& conv) {
  const auto is_ones = [&](std::string_view name) {
    const auto* values = find_attribute<Integers>(conv, name);
    return values == nullptr || *values == Integers(4, 1);
  };
  return is_ones("strides") && is_ones("dilations") && has_text(conv, "padding", "VALID") &&
         !has_text(conv, "data_format", "NCHW");
}

void make_identity(Node& node, std::string input) {
  node = {
      .name = node.name, .op = "Identity", .inputs = {std::move(input)}, .outputs = node.outputs};
}

// The first convolution that a tensor reaches with its rank and channels unchanged.
const Node* find_convolution(const Links& links, const Node* node) {
  for (int step = 0; step < kLongestWalk; ++step) {
    const Node* next = nullptr;
    for (const Node* reader : links.readers(*node)) {
      if (is_convolution(reader) && reader->inputs[0] == node->name) return reader;
      if (is_any(reader, {"Identity", "Cast", "Add", "AddV2", "Sub", "Mul", "RealDiv", "BiasAdd",
                          "FusedBatchNorm", "FusedBatchNormV3", "Pad", "MirrorPad", "AvgPool",
                          "MaxPool", "ResizeBilinear"})) {
        next = reader;
      }
    }
    if (next == nullptr) break;
    node = next;
  }
  return nullptr;
}

bool casts_to_float(const Node* node) {
  const auto* type = is_any(node, {"Cast"}) ? find_attribute<int64_t>(*node, "DstT") : nullptr;
  return type != nullptr && *type == static_cast<int64_t>(DType::f32);
}

bool adds_batch_axis(const Links& links, const Node* node) {
  if (!is_any(node, {"ExpandDims"}) || !has_data_inputs(node, 2)) return false;
  const Tensor* axis = stored_form(links, node->inputs[1]);
  return axis != nullptr && axis->dtype() == DType::i32 && axis->size() == 1 &&
         axis->values<int32_t>()[0] == 0;
}

class Conditions {
 public:
  explicit Conditions(const NameSet& kept) : kept_(kept) {}

  // Returns whether the node can ever run.
  bool resolve(Node& node) {
    const auto is_dead = [&](const std::string& input) { return dead_.contains(input); };
    if (node.op == "Merge" && std::erase_if(node.inputs, is_dead) > 0) {
      std::erase_if(node.inputs, is_control);
      if (node.inputs.empty()) return bury(node);
      if (node.inputs.size() == 1) make_identity(node, node.inputs[0]);
    }
    if (std::ranges::any_of(node.inputs, is_dead)) return bury(node);
    if (node.op == "Switch" && node.inputs.size() >= 2 && truths_.contains(node.inputs[1])) {
      const bool truth = truths_[node.inputs[1]];
      const Names branches{node.name, node.name + ":1"};
      dead_.insert(branches[truth ? 0 : 1]);
      node.outputs = {branches[truth ? 1 : 0]};
      make_identity(node, node.inputs[0]);
    }
    if (const std::optional<bool> truth = truth_of(node); truth && !kept_.contains(node.name)) {
      truths_[node.outputs[0]] = *truth;
    }
    return true;
  }

 private:
  bool bury(const Node& node) {
    dead_.insert(node.outputs.begin(), node.outputs.end());
    dead_.insert("^" + node.name);
    return false;
  }

  std::optional<bool> truth_of(const Node& node) const {
    if (const auto* value = find_attribute<Tensor>(node, "value")) {
      if (value->dtype() == DType::boolean && value->size() == 1) return value->values<bool>()[0];
    }
    if (!is_any(&node, {"Identity", "PlaceholderWithDefault"}) || node.inputs.empty()) return {};
    const auto found = truths_.find(node.inputs[0]);
    return found == truths_.end() ? std::nullopt : std::optional(found->second);
  }

  const NameSet& kept_;
  std::unordered_map<std::string, bool> truths_;
  std::unordered_set<std::string> dead_;
};

}  // namespace

void restore_dilations(std::vector<Node>& nodes, const NameSet& kept) {
  const Links links(nodes);
  for (Node& spread : nodes) {
    if (spread.op != "SpaceToBatchND" || !has_data_inputs(&spread, 3)) continue;
    Node* conv = links.sole_reader(spread);
    if (!is_convolution(conv) || !has_data_inputs(conv, 2) || !visits_every_pixel(*conv)) continue;
    Node* gather = links.sole_reader(*conv);
    if (!is_any(gather, {"BatchToSpaceND"}) || !has_data_inputs(gather, 3) ||
        conv->inputs[0] != spread.name || gather->inputs[0] != conv->name ||
        kept.contains(spread.name) || kept.contains(conv->name) ||
        !have_equal_values(links, spread.inputs[1], gather->inputs[1])) {
      continue;
    }
    conv->inputs.insert(conv->inputs.end(),
                        {spread.inputs[1], spread.inputs[2], gather->inputs[2]});
    conv->attributes["padding"] = "BLOCKS";
    make_identity(spread, spread.inputs[0]);
    make_identity(*gather, gather->inputs[0]);
  }
}

NameSet replace_decoders(std::vector<Node>& nodes, const NameSet& kept) {
  const Links links(nodes);
  NameSet inputs;
  for (const Node& decoder : nodes) {
    if (!is_any(&decoder, {"DecodeJpeg", "DecodePng"})) continue;
    Node* first = links.sole_reader(decoder);
    Node* second = first == nullptr ? nullptr : links.sole_reader(*first);
    const bool makes_batch = (casts_to_float(first) && adds_batch_axis(links, second)) ||
                             (adds_batch_axis(links, first) && casts_to_float(second));
    if (!makes_batch || kept.contains(decoder.name) || kept.contains(first->name)) continue;
    const auto* channels = find_attribute<int64_t>(decoder, "channels");
    const int64_t colours = channels != nullptr && *channels > 0 ? *channels : 3;
    *second = {.name = second->name,
               .op = "Placeholder",
               .attributes = {{"shape", Shape{1, kFreeDim, kFreeDim, colours}}}};
    inputs.insert(second->name);
  }
  return inputs;
}

void declare_pictures(std::vector<Node>& nodes) {
  const Links links(nodes);
  for (Node& node : nodes) {
    if (node.op != "Placeholder" || node.attributes.contains("shape")) continue;
    const Node* conv = find_convolution(links, &node);
    if (conv == nullptr || conv->inputs.size() < 2) continue;
    const Tensor* filter = stored_form(links, conv->inputs[1]);
    if (filter == nullptr || filter->shape().size() != 4) continue;
    Shape shape(4, kFreeDim);
    shape[has_text(*conv, "data_format", "NCHW") ? 1 : 3] = filter->shape()[2];
    node.attributes["shape"] = shape;
  }
}

void resolve_conditions(std::vector<Node>& nodes, const NameSet& kept) {
  Conditions conditions(kept);
  std::vector<Node> live;
  for (Node& node : nodes) {
    if (conditions.resolve(node)) live.push_back(std::move(node));
  }
  nodes = std::move(live);
}

}  // namespace lamina::tensorflow
