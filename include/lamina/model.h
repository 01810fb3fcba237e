#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lamina/error.h"
#include "lamina/tensor.h"

namespace lamina {

using TensorMap = std::map<std::string, Tensor>;

struct LoadOptions {
  std::optional<std::filesystem::path>
      weights;  // a .caffemodel; by default the one of the same name
  std::string device = "cpu";
  std::string precision = "f32";
  std::string algorithms = "auto";  // "direct" turns the reduced-multiplication forms off
  int threads = 0;                  // 0 follows the affinity mask and the cgroup quota
  std::optional<int64_t> batch;
  std::map<std::string, Shape> shapes;
  std::vector<std::string> inputs;  // tensors at which to cut the network
  std::vector<std::string> outputs;
};

class Session;

// A loaded network. Copies share it, and any number of threads may run it at once.
class Model {
 public:
  // `model` is an .onnx, .prototxt, .pb or .pbtxt file, or "zoo:NAME".
  static Model load(const std::string& model, const LoadOptions& options = {});

  // A dimension that is not settled until a run is kFreeDim.
  std::vector<TensorInfo> inputs() const;
  std::vector<TensorInfo> outputs() const;

  // Inputs of a new size are planned for on first use, where the network allows them.
  TensorMap run(const TensorMap& inputs) const;

  // The gradients of sum(output times its entry in `output_gradients`), for the model as `run`
  // computes it. There is one for each float32 input and each parameter, by name.
  TensorMap gradients(const TensorMap& inputs, const TensorMap& output_gradients) const;

  const Session& session() const { return *session_; }

 private:
  explicit Model(std::shared_ptr<const Session> session) : session_(std::move(session)) {}

  std::shared_ptr<const Session> session_;
};

}  // namespace lamina
