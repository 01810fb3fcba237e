#include "formats/caffe/net.h"

#include <algorithm>

#include "core/error.h"
#include "core/suggest.h"
#include "formats/caffe/sources.h"

namespace lamina::caffe {
namespace {

constexpr std::string_view kLayerPrefix = "layer:";

BlobId find_blob(const Net& net, const std::string& name) {
  if (const auto found = net.latest.find(name); found != net.latest.end()) return found->second;
  const bool means_layer = name.starts_with(kLayerPrefix);
  const std::string_view wanted =
      std::string_view(name).substr(means_layer ? kLayerPrefix.size() : 0);
  for (const Layer& layer : net.layers) {
    if (layer.spec.name() != wanted || layer.tops.empty()) continue;
    if (means_layer) return layer.tops[0];
    fail("'{}' names a layer, expected a blob, such as its top '{}'", name, layer.spec.top(0));
  }
  std::vector<std::string> names;
  if (means_layer) {
    for (const Layer& layer : net.layers) names.push_back(layer.spec.name());
  } else {
    for (const auto& blob : net.blobs) names.push_back(blob.name);
  }
  std::erase(names, wanted);
  fail("there is no {} named '{}'{}", means_layer ? "layer" : "blob", wanted,
       did_you_mean(wanted, names));
}

// The net's own inputs are fed before any in-place layer works on them, other blobs after.
BlobId find_input(const Net& net, const std::string& name) {
  const BlobId last = find_blob(net, name);
  const auto first = std::ranges::find(net.blobs, name, &Blob::name);
  return is_source(net.layers[first->writer]) ? first - net.blobs.begin() : last;
}

// The blobs that nobody reads, in name order. A data layer's unused labels are not among them.
std::vector<BlobId> own_outputs(const Net& net) {
  std::vector<BlobId> outputs;
  for (BlobId id = 0; id < net.blobs.size(); ++id) {
    const Blob& blob = net.blobs[id];
    if (blob.readers.empty() && !is_label(net.layers[blob.writer], id)) outputs.push_back(id);
  }
  std::ranges::sort(outputs, {}, [&](BlobId id) { return net.blobs[id].name; });
  if (outputs.empty()) fail("the network has no output");
  return outputs;
}

}  // namespace

std::string Layer::describe() const {
  return fmt::format("layer '{}' ({})", spec.name(), spec.type());
}

void Net::add(Layer layer) {
  const schema::Layer& spec = layer.spec;
  for (const std::string& bottom : spec.bottom()) {
    const auto found = latest.find(bottom);
    if (found == latest.end()) {
      fail("{} reads '{}', which no earlier layer of the {} phase writes", layer.describe(), bottom,
           schema::Phase_Name(phase));
    }
    layer.bottoms.push_back(found->second);
    blobs[found->second].readers.push_back(layers.size());
  }
  for (int index = 0; index < spec.top_size(); ++index) {
    const std::string& top = spec.top(index);
    const bool in_place = index < spec.bottom_size() && spec.bottom(index) == top;
    if (!in_place && latest.contains(top)) {
      fail("{} writes '{}', which exists already and is not its bottom in the same position",
           layer.describe(), top);
    }
    layer.tops.push_back(latest[top] = blobs.size());
    blobs.push_back({top, layers.size()});
  }
  layers.push_back(std::move(layer));
}

Cut cut(const Net& net, const std::vector<std::string>& inputs,
        const std::vector<std::string>& outputs) {
  Cut part;
  std::vector<bool> fed(net.blobs.size());
  std::vector<bool> needed(net.blobs.size());
  for (const std::string& name : inputs) fed[find_input(net, name)] = true;
  for (const std::string& name : outputs) {
    const BlobId id = find_blob(net, name);
    const auto is_namesake = [&](BlobId other) {
      return other != id && net.blobs[other].name == net.blobs[id].name;
    };
    if (std::ranges::any_of(part.outputs, is_namesake)) {
      fail("two of the outputs would be named '{}'; ask for one at a time", net.blobs[id].name);
    }
    if (!needed[id]) part.outputs.push_back(id);
    needed[id] = true;
  }
  if (outputs.empty()) part.outputs = own_outputs(net);
  for (const BlobId id : part.outputs) needed[id] = true;

  // An uncut net keeps even the layers that lead nowhere, as Caffe does.
  const bool whole = inputs.empty() && outputs.empty();
  for (size_t index = net.layers.size(); index-- > 0;) {
    const Layer& layer = net.layers[index];
    const bool useful = std::ranges::any_of(
        layer.tops, [&](BlobId id) { return needed[id] && (!fed[id] || is_source(layer)); });
    if (useful || whole) part.layers.push_back(index);
    for (const BlobId id : layer.bottoms) needed[id] = needed[id] || useful;
  }
  std::ranges::reverse(part.layers);

  for (BlobId id = 0; id < net.blobs.size(); ++id) {
    const Layer& writer = net.layers[net.blobs[id].writer];
    if (fed[id] && !needed[id]) fail("no output depends on the input '{}'", net.blobs[id].name);
    const bool wanted = needed[id] || (whole && !is_label(writer, id));
    if (fed[id] || (is_source(writer) && wanted)) part.inputs.push_back(id);
  }
  return part;
}

}  // namespace lamina::caffe
