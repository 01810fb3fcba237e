#pragma once

#include <map>
#include <memory>
#include <string>

#include "formats/network.h"
#include "lamina/model.h"
#include "runtime/plan.h"

namespace lamina {

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

// A plan, with what the importer said of its graph.
struct CompiledModel {
  Plan plan;
  std::vector<std::string> seeded_layers;
  std::optional<int64_t> caffe_data_bytes;
  double plan_ms = 0;  // building the graph and the plan; packing weights comes on top
  // With a backward pass, the plan takes the model's inputs, these, and then the gradients of the
  // outputs. It gives the model's outputs, and then the gradients under their own names.
  NamedTensors parameters;
};

// Checks the options, and opens the device that they name.
std::shared_ptr<Backend> backend_for(const LoadOptions& options);

// An opened network on a device, with its plans for the input shapes seen lately.
// Safe to use from several threads.
class Session {
 public:
  Session(const std::string& model, const LoadOptions& options);
  ~Session();

  const Network& network() const;
  const NetworkInfo& info() const;
  const LoadOptions& options() const;
  Backend& backend() const;
  double open_ms() const;  // parsing the files

  // The declared inputs with the options' batch and shapes applied. A free batch stays free.
  const std::vector<TensorInfo>& inputs() const;

  // A dimension that changes with a free dimension of an input is kFreeDim.
  std::vector<TensorInfo> outputs() const;

  // Inputs that `shapes` leaves out take their shape from inputs(), with a free batch of 1.
  // Throws, naming the input and --shape, if another dimension is free.
  std::shared_ptr<const CompiledModel> compile(const InputShapes& shapes = {},
                                               const PlanOptions& options = {}) const;

  // The same for a step of training: batch norm takes the statistics of the batch, dropout is on,
  // and every output passes a gradient back to the parameters.
  std::shared_ptr<const CompiledModel> compile_training(const InputShapes& shapes,
                                                        const PlanOptions& options) const;

  // The plan that `run` uses for these shapes of inputs(), with its weights packed.
  std::shared_ptr<const CompiledModel> load(std::vector<Shape> shapes) const;

  TensorMap gradients(const TensorMap& inputs, const TensorMap& output_gradients) const;

  // Checks names and types, plans for these shapes, and refuses seeded weights.
  TensorMap run(const TensorMap& inputs) const;
  NamedTensors run_in_order(const TensorMap& inputs) const;  // that of the model's outputs

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lamina
