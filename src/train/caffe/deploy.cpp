#include "train/caffe/deploy.h"

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <set>

#include "core/error.h"
#include "formats/caffe/sources.h"

namespace lamina::train {
namespace {

using caffe::BlobId;
namespace schema = caffe::schema;

bool applies_softmax(const caffe::Layer& layer) {
  return layer.spec.type() == "Softmax" || layer.spec.type() == "SoftmaxWithLoss";
}

// The last layer that turns scores into probabilities or a loss, if one gives an output.
const caffe::Layer* last_judge(const caffe::Net& net) {
  const auto found = std::find_if(net.layers.rbegin(), net.layers.rend(), [&](const auto& layer) {
    return !layer.bottoms.empty() && !layer.tops.empty() &&
           net.blobs[layer.tops[0]].readers.empty() &&
           (applies_softmax(layer) || layer.spec.type().ends_with("Loss"));
  });
  return found == net.layers.rend() ? nullptr : &*found;
}

class Writer {
 public:
  // Starts with the layers that lead to `end`.
  Writer(const caffe::Net& net, Shape input, BlobId end) : top_(net.blobs[end].name) {
    file_.set_name(net.name);
    std::vector<bool> needed(net.blobs.size());
    needed[end] = true;
    std::vector<const caffe::Layer*> kept;
    for (size_t index = net.layers.size(); index-- > 0;) {
      const caffe::Layer* layer = &net.layers[index];
      if (std::ranges::none_of(layer->tops, [&](BlobId id) { return needed[id]; })) continue;
      for (const BlobId id : layer->bottoms) needed[id] = true;
      kept.push_back(layer);
    }
    std::ranges::reverse(kept);
    input[0] = 1;
    for (const caffe::Layer* layer : kept) {
      caffe::is_source(*layer) ? add_input(*layer, input, needed) : copy(layer->spec);
    }
  }

  // Appends a layer that reads the latest top. Its own has its name, unless that is taken.
  schema::Layer& append(std::string name, const std::string& type) {
    schema::Layer& spec = *file_.add_layer();
    spec.set_name(name);
    spec.set_type(type);
    spec.add_bottom(top_);
    while (!tops_.insert(name).second) name += '_';
    spec.add_top(top_ = name);
    return spec;
  }

  std::string text() const {
    std::string printed;
    google::protobuf::TextFormat::PrintToString(file_, &printed);
    return printed;
  }

 private:
  void add_input(const caffe::Layer& source, const Shape& pictures,
                 const std::vector<bool>& needed) {
    schema::Layer& spec = *file_.add_layer();
    spec.set_name(source.spec.name());
    spec.set_type("Input");
    for (int index = 0; index < source.spec.top_size(); ++index) {
      if (!needed[source.tops[index]]) continue;
      spec.add_top(*tops_.insert(source.spec.top(index)).first);
      const Shape shape = caffe::is_label(source, source.tops[index]) ? Shape{1} : pictures;
      spec.mutable_input_param()->add_shape()->mutable_dim()->Add(shape.begin(), shape.end());
    }
  }

  void copy(const schema::Layer& trained) {
    schema::Layer& spec = *file_.add_layer() = trained;
    spec.DiscardUnknownFields();
    spec.clear_include();
    spec.clear_exclude();
    spec.clear_phase();
    spec.clear_loss_weight();
    if (spec.has_batch_norm_param()) spec.mutable_batch_norm_param()->clear_use_global_stats();
    // The snapshot has a copy of a shared blob for each layer.
    spec.clear_param();
    tops_.insert(spec.top().begin(), spec.top().end());
  }

  schema::Net file_;
  std::set<std::string> tops_;
  std::string top_;
};

}  // namespace

BlobId scores_of(const caffe::Net& net) {
  if (const caffe::Layer* judge = last_judge(net)) return judge->bottoms.front();
  if (net.blobs.empty()) fail("the network has no output");
  return net.blobs.size() - 1;
}

std::string deploy_prototxt(const caffe::Net& net, const Shape& input) {
  Writer writer(net, input, scores_of(net));
  if (const caffe::Layer* judge = last_judge(net); judge != nullptr && applies_softmax(*judge)) {
    schema::Layer& softmax = writer.append("prob", "Softmax");
    if (judge->spec.has_softmax_param())
      *softmax.mutable_softmax_param() = judge->spec.softmax_param();
  }
  return writer.text();
}

std::string deploy_prototxt(const caffe::Net& net, const Shape& input, const std::string& head,
                            int64_t classes) {
  const auto old = std::ranges::find_if(net.layers, [&](const caffe::Layer& layer) {
    return layer.spec.name() == head &&
           (layer.spec.has_inner_product_param() || layer.spec.has_convolution_param());
  });
  if (old == net.layers.end()) fail("layer '{}' cannot be replaced by a new head", head);
  Writer writer(net, input, old->bottoms.front());
  if (old->spec.has_convolution_param()) {
    schema::Pooling& pooling = *writer.append(head + "_pool", "Pooling").mutable_pooling_param();
    pooling.set_pool(schema::Pooling::AVE);
    pooling.set_global_pooling(true);
  }
  writer.append(head, "InnerProduct").mutable_inner_product_param()->set_num_output(classes);
  writer.append("prob", "Softmax");
  return writer.text();
}

}  // namespace lamina::train
