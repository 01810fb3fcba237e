#pragma once

#include <unordered_map>

#include "graph/builder.h"

namespace lamina::dataflow {

// Builds a graph in which an op on constants gives a constant. Every shape is known, so this is
// how an exporter's shape arithmetic becomes plain numbers. Large results stay deferred.
class FoldingBuilder {
 public:
  // A layer enters the graph only if one of its outputs is computed at run time.
  void begin_layer(SourceLayer layer);
  void end_layer(const std::vector<std::pair<std::string, ValueId>>& outputs);

  ValueId input(const TensorInfo& info);
  ValueId constant(Tensor tensor) { return builder_.constant(std::move(tensor)); }
  // A constant from the file, which the first layer to compute with it counts as parameters.
  ValueId weights(const std::string& name, Tensor tensor);
  ValueId add(Op op, std::vector<ValueId> inputs);
  void output(std::string name, ValueId value) { builder_.output(std::move(name), value); }

  std::optional<CountedAxis> counted_axis(ValueId value) const {
    return builder_.counted_axis(value);
  }
  const Graph& graph() const { return builder_.graph(); }
  Graph finish() && { return std::move(builder_).finish(); }

 private:
  struct Origin {
    int64_t uncounted_parameters = 0;
    int deferred_ops = 0;  // how many ops a read of this constant runs
  };

  std::optional<ValueId> fold(const Op& op, const std::vector<ValueId>& inputs);
  SourceLayer& enter_layer();

  GraphBuilder builder_;
  std::optional<SourceLayer> waiting_layer_;
  std::unordered_map<ValueId, Origin> origins_;
};

}  // namespace lamina::dataflow
