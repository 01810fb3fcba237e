#pragma once

#include <map>

#include "optimizer/statistics.h"
#include "profile/precision.h"

namespace lamina::optimizer {

enum class Mode : uint8_t {
  weights_rounded,  // float32 weights with 256 levels in each tensor, which compress well
  weights,          // int8 weights with a scale for each output channel
  int8,             // those, and uint8 activations
};

// Puts Quantize and Dequantize into a float graph. Its values keep their ids.
class Quantizer {
 public:
  // Calls its argument for each sample.
  using Samples = std::function<void(const std::function<void(const Sample&)>&)>;

  // Calibrates, if the mode needs it. The graph must outlive this.
  Quantizer(const Subject& model, Mode mode, const Samples& samples);

  // The nodes that it would change.
  std::vector<size_t> layers() const;

  // `graph` is the model's, or one with the same nodes. Those listed stay in float32.
  Graph apply(const Graph& graph, std::span<const size_t> kept) const;

  // For each of layers(), the error of its output when it alone is quantised.
  std::vector<double> own_errors(std::span<const Sample> samples) const;

 private:
  struct Layer {
    Tensor weights;             // int8, or the rounded floats
    std::vector<float> scales;  // by index on the weights' first axis
    std::vector<double> bias;   // for int8: less the mean error that the weights' rounding causes
  };

  void calibrate(const Samples& samples);
  Layer prepare(const Node& node, const Statistics* input) const;
  void replace_weights(Graph& graph, Node& node, const Layer& layer,
                       std::optional<Quantization> input) const;

  const Subject& model_;
  Mode mode_;
  std::vector<Statistics> statistics_;  // by slot: the graph's inputs, then its nodes
  std::vector<Range> ranges_;
  std::map<size_t, Layer> layers_;  // by node
};

}  // namespace lamina::optimizer
