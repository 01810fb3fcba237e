#include "formats/dataflow/lower.h"

#include "formats/unsupported.h"

namespace lamina::dataflow {
namespace {

bool is_choice(const Node& node) { return node.op == "If" && !node.branches.empty(); }

void add_outlines(const Body& body, const Rules& rules, std::vector<LayerOutline>& layers) {
  for (const Node& node : body.nodes) {
    Names inputs = node.inputs;
    for (const Body& branch : node.branches) {
      add_outlines(branch, rules, layers);
      inputs.insert(inputs.end(), branch.outputs.begin(), branch.outputs.end());
    }
    layers.push_back({node.name, node.op, std::move(inputs), node.outputs,
                      is_choice(node) || rules.contains(node.op)});
  }
}

class Lowering {
 public:
  Lowering(const Rules& rules, const Seeded& seeded) : rules_(rules), seeded_(seeded) {}

  ImportedGraph run(const Model& model, const InputShapes& shapes) && {
    for (const TensorInfo& input : model.inputs) {
      with_context(fmt::format("input '{}'", input.name), [&] {
        const auto shape = shapes.find(input.name);
        if (shape == shapes.end()) fail("no shape is given");
        values_[input.name] = builder_.input({input.name, input.dtype, shape->second});
      });
    }
    const Values results = lower(model.body);
    for (size_t i = 0; i < results.size(); ++i) builder_.output(model.body.outputs[i], results[i]);
    return {std::move(builder_).finish(), std::move(seeded_layers_)};
  }

 private:
  Values lower(const Body& body) {
    for (const Node& node : body.nodes) with_context(describe(node), [&] { lower(node); });
    for (const std::string& output : body.outputs) note_seeded(output, {output});
    return look_up(body.outputs);
  }

  void lower(const Node& node) {
    const Values inputs = look_up(node.inputs);
    note_seeded(node.name, node.inputs);
    Layer layer(node, inputs, builder_);
    Values results;
    if (is_choice(node)) {
      results = lower(chosen_branch(node, layer));
      begin_layer(node, inputs);
    } else {
      begin_layer(node, inputs);
      results = rules_.at(node.op)(layer);
      layer.check_all_read();
    }
    std::vector<std::pair<std::string, ValueId>> outputs;
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      const std::string& name = node.outputs[index];
      if (name.empty()) continue;
      if (index >= results.size() || results[index] == kAbsent) {
        fail("output {} ('{}') is not supported", index, name);
      }
      values_[name] = results[index];
      outputs.emplace_back(name, results[index]);
    }
    builder_.end_layer(outputs);
  }

  // Exporters branch on shapes, for example to squeeze an axis only if it has one cell.
  static const Body& chosen_branch(const Node& node, Layer& layer) {
    const char* name = layer.number(layer.input(0), "cond") != 0 ? "then_branch" : "else_branch";
    for (const Body& branch : node.branches) {
      if (branch.attribute == name) return branch;
    }
    fail("attribute '{}' is missing", name);
  }

  void begin_layer(const Node& node, const Values& inputs) {
    SourceLayer layer{node.name, node.op};
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (inputs[index] != kAbsent && builder_.graph().constant(inputs[index]) == nullptr) {
        layer.inputs.push_back(node.inputs[index]);
      }
    }
    builder_.begin_layer(std::move(layer));
  }

  void note_seeded(const std::string& layer, const Names& reads) {
    const auto is_seeded = [&](const std::string& name) { return seeded_.tensors.contains(name); };
    if (std::ranges::any_of(reads, is_seeded)) seeded_layers_.push_back(layer);
  }

  Values look_up(const Names& names) const {
    Values values;
    for (const std::string& name : names) {
      const auto value = values_.find(name);
      if (!name.empty() && value == values_.end()) fail("no earlier layer writes '{}'", name);
      values.push_back(name.empty() ? kAbsent : value->second);
    }
    return values;
  }

  const Rules& rules_;
  const Seeded& seeded_;
  Names seeded_layers_;
  FoldingBuilder builder_;
  std::unordered_map<std::string, ValueId> values_;
};

}  // namespace

void check_supported(const Model& model, const Rules& rules) {
  std::vector<LayerOutline> layers;
  add_outlines(model.body, rules, layers);
  Names inputs;
  for (const TensorInfo& input : model.inputs) inputs.push_back(input.name);
  refuse_unsupported(layers, inputs);
}

ImportedGraph lower(const Model& model, const Rules& rules, const InputShapes& shapes) {
  return Lowering(rules, model.seeded).run(model, shapes);
}

}  // namespace lamina::dataflow
