#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace lamina {

struct OpenOptions {
  std::optional<std::filesystem::path> weights;
  std::vector<std::string> inputs;  // tensors at which to cut the network; empty keeps its own
  std::vector<std::string> outputs;
};

// A Caffe data layer's transform_param: BGR pixels in 0..255 become (pixel - mean) scale.
struct CaffeTransform {
  float scale = 1;
  int64_t crop_size = 0;
  Pair resize{0, 0};  // ImageData's new_height and new_width
  std::vector<float> mean_values;
  std::optional<std::filesystem::path> mean_file;  // as written in the prototxt
};

struct NetworkInfo {
  std::string name;
  std::string format;              // "caffe", "onnx", "tensorflow" or "zoo"
  std::filesystem::path path;      // empty for a built-in network
  std::vector<TensorInfo> inputs;  // as declared, so a dimension may be kFreeDim
  std::optional<CaffeTransform> transform;
  std::string absent_data;        // an ONNX file's external data, if it is not there
  bool takes_raw_pixels = false;  // the model itself resizes and normalises RGB in 0..255
  std::map<std::string, std::string> metadata;  // an ONNX file's own, by key
  std::filesystem::path weights;                // the .caffemodel, if any
};

struct ImportedGraph {
  Graph graph;
  // Layers that have seeded values in place of trained weights. Such a graph is fit for timing
  // only.
  std::vector<std::string> seeded_layers;
  std::optional<int64_t> caffe_data_bytes;  // what Caffe logs as "Memory required for data"
};

using InputShapes = std::map<std::string, Shape>;

// A parsed model. It builds a graph for any input shapes that the network allows.
class Network {
 public:
  virtual ~Network() = default;
  virtual const NetworkInfo& info() const = 0;

  // `shapes` has a full shape for each of info().inputs. Safe to call from several threads.
  virtual ImportedGraph build(const InputShapes& shapes) const = 0;
};

// `model` is a path, or "zoo:NAME".
std::unique_ptr<Network> open_network(const std::string& model, const OpenOptions& options = {});

}  // namespace lamina
