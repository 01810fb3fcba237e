#include "formats/tensorflow/network.h"

#include "core/error.h"
#include "formats/dataflow/network.h"
#include "formats/tensorflow/channels_first.h"
#include "formats/tensorflow/model.h"
#include "formats/tensorflow/rules/rules.h"

namespace lamina::tensorflow {
namespace {

class TensorFlowNetwork final : public Network {
 public:
  TensorFlowNetwork(std::unique_ptr<Network> plain, const NameSet& decoded)
      : plain_(std::move(plain)), info_(plain_->info()) {
    info_.takes_raw_pixels = info_.inputs.size() == 1 && decoded.contains(info_.inputs[0].name);
  }

  const NetworkInfo& info() const override { return info_; }

  ImportedGraph build(const InputShapes& shapes) const override {
    ImportedGraph imported = plain_->build(shapes);
    cancel_transposes(imported.graph);
    return imported;
  }

 private:
  std::unique_ptr<Network> plain_;
  NetworkInfo info_;
};

}  // namespace

std::unique_ptr<Network> open(Definition definition, NetworkInfo origin, OpenOptions options) {
  NameSet kept;
  for (Names* names : {&options.inputs, &options.outputs}) {
    for (std::string& name : *names) kept.insert(name = tensor_name(name));
  }
  const Prepared prepared =
      with_context(origin.path.string(), [&] { return prepare(std::move(definition), kept); });
  // With outputs named, the cut also drops the Placeholders that only training read.
  if (options.outputs.empty()) options.outputs = prepared.model.body.outputs;
  return std::make_unique<TensorFlowNetwork>(
      dataflow::open(prepared.model, rules(), std::move(origin), options), prepared.decoded);
}

}  // namespace lamina::tensorflow
