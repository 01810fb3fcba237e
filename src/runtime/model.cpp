#include "lamina/model.h"

#include "runtime/session.h"

namespace lamina {

Model Model::load(const std::string& model, const LoadOptions& options) {
  return Model(std::make_shared<const Session>(model, options));
}

std::vector<TensorInfo> Model::inputs() const { return session_->inputs(); }
std::vector<TensorInfo> Model::outputs() const { return session_->outputs(); }
TensorMap Model::run(const TensorMap& inputs) const { return session_->run(inputs); }

TensorMap Model::gradients(const TensorMap& inputs, const TensorMap& output_gradients) const {
  return session_->gradients(inputs, output_gradients);
}

}  // namespace lamina
