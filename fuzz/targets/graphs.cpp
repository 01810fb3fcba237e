// An ONNX model, or a TensorFlow graph in either form.
#include "harness.h"

namespace lamina::fuzz {

void feed(std::string_view bytes) {
  [[maybe_unused]] static const auto kExternalData = put("data", std::string(256, '\1'));
  // ONNX files start with their IR version, and binary graphs with a node.
  const char* name = bytes.starts_with('\x08') ? "model.onnx"
                     : bytes.starts_with('\n') ? "model.pb"
                                               : "model.pbtxt";
  exercise_model(put(name, bytes), bytes.size());
}

}  // namespace lamina::fuzz
