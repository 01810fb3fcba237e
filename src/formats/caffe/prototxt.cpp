#include "formats/caffe/prototxt.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "formats/caffe/upgrade.h"
#include "formats/text_proto.h"

namespace lamina::caffe {
namespace {

using google::protobuf::TextFormat;
using text_proto::Position;
using text_proto::UnknownField;

constexpr auto kHarmlessFields = std::to_array<std::string_view>(
    {// How to compute
     "engine", "force_nd_im2col", "sigmoid_param", "tanh_param", "debug_info",
     // What to show or write besides
     "save_output_param", "visualize", "visualize_threshold", "save_file",
     // How to train
     "weight_filler", "bias_filler", "scale_filler", "filler", "data_filler", "lr_mult",
     "decay_mult", "blobs_lr", "weight_decay", "propagate_down", "force_backward",
     "stable_prod_grad", "mirror",
     // Where the data comes from
     "source", "backend", "root_folder", "shuffle", "rand_skip", "prefetch",
     "force_encoded_color"});

constexpr auto kSolverFields =
    std::to_array<std::string_view>({"net", "train_net", "net_param", "base_lr", "max_iter"});

template <class List, class Item>
bool contains(const List& list, const Item& item) {
  return std::find(list.begin(), list.end(), item) != list.end();
}

// Gives each layer the first unknown field within it, and refuses one that is outside all layers.
void assign_unknown_fields(const std::vector<UnknownField>& fields,
                           const TextFormat::ParseInfoTree& places, const std::string& list_name,
                           std::vector<Layer>& layers) {
  const auto* list = schema::Net::descriptor()->FindFieldByName(list_name);
  const auto place = [&](size_t index) {
    const auto range = places.GetLocationRange(list, static_cast<int>(index));
    return std::pair{Position{range.start.line, range.start.column},
                     Position{range.end.line, range.end.column}};
  };
  // Layers in a [list] have no places of their own.
  const bool placed = !layers.empty() && place(layers.size() - 1).first.first >= 0;
  size_t index = placed ? 0 : layers.size();
  for (const UnknownField& field : fields) {
    while (index < layers.size() && place(index).second < field.position) ++index;
    if (index == layers.size() || field.position < place(index).first) {
      fail("{}", field.complaint());
    }
    if (layers[index].unknown_field.empty()) layers[index].unknown_field = field.complaint();
  }
}

bool matches(const schema::Rule& rule, const schema::State& state) {
  const auto is_on = [&](const std::string& stage) { return contains(state.stage(), stage); };
  return (!rule.has_phase() || rule.phase() == state.phase()) &&
         (!rule.has_min_level() || state.level() >= rule.min_level()) &&
         (!rule.has_max_level() || state.level() <= rule.max_level()) &&
         std::all_of(rule.stage().begin(), rule.stage().end(), is_on) &&
         std::none_of(rule.not_stage().begin(), rule.not_stage().end(), is_on);
}

bool is_included(const Layer& layer, const schema::State& state) {
  const auto any_matches = [&](const auto& rules) {
    return std::any_of(rules.begin(), rules.end(),
                       [&](const schema::Rule& rule) { return matches(rule, state); });
  };
  if (layer.spec.include().empty()) return !any_matches(layer.spec.exclude());
  if (!layer.spec.exclude().empty()) {
    fail("{} has both include and exclude rules, expected one kind", layer.describe());
  }
  return any_matches(layer.spec.include());
}

}  // namespace

Net parse_prototxt(std::string_view text, schema::Phase phase, const schema::State& state) {
  TextFormat::ParseInfoTree places;
  schema::Net file;
  const std::vector<UnknownField> unknown = text_proto::parse(text, file, kHarmlessFields, &places);

  std::vector<Layer> layers = upgraded_layers(file);
  const auto is_for_solver = [](const UnknownField& field) {
    return contains(kSolverFields, field.name);
  };
  if (layers.empty() && std::ranges::any_of(unknown, is_for_solver)) {
    fail("this is a solver, expected a network: give the file that its 'net' field names");
  }
  assign_unknown_fields(unknown, places, file.layers().empty() ? "layer" : "layers", layers);
  if (layers.empty()) fail("the file defines no layer");

  file.mutable_state()->MergeFrom(state);
  file.mutable_state()->set_phase(phase);
  Net net{.name = file.name(), .phase = phase};
  if (!file.input().empty()) net.add(upgraded_inputs(file));
  for (Layer& layer : layers) {
    if (is_included(layer, file.state())) net.add(std::move(layer));
  }
  return net;
}

}  // namespace lamina::caffe
