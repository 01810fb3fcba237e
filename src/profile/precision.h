#pragma once

#include <functional>

#include "profile/record.h"
#include "runtime/session.h"

// What a lower precision costs. An error is the RMS difference from float32, over float32's RMS.
namespace lamina {

class ErrorSum {
 public:
  // Tensors of different types differ without bound.
  void add(const Tensor& got, const Tensor& truth);
  double value() const;

 private:
  double difference_ = 0;
  double norm_ = 0;
};

std::string format_error(double error);  // "1.25%"

using Sample = std::vector<Tensor>;  // one for each input of a graph

// Floats from 0 to 1. Inputs of other types may be indices, and get zeros.
Sample seeded_sample(const Graph& graph);

// The graph with these values as its outputs.
Graph probed(Graph graph, const std::vector<ValueId>& values);

struct Subject {
  Graph graph;
  std::shared_ptr<Backend> backend;
};

// The error of each output of `model` against the same output of `truth`.
std::vector<double> output_errors(Subject model, Subject truth, std::span<const Sample> samples);

// Whether two graphs have the same source layers, or only their tensors' names in common.
enum class Match : uint8_t { layers, tensors };

// Sets the error of each row of `model` whose result `truth` has too.
void add_row_errors(std::vector<LayerRecord>& rows, Subject model, Subject truth, Match match,
                    std::span<const Sample> samples);

// The same for a profile of the session, against `float_model`, or else against itself in float32
// if it has a lower precision. Inputs that are not given get seeded values.
void add_errors(Profile& profile, const Session& session, const TensorMap& inputs,
                const std::optional<std::string>& float_model = {});

}  // namespace lamina
