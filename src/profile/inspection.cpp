#include "profile/inspection.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "profile/facts.h"
#include "profile/profiler.h"
#include "profile/rows.h"

namespace lamina {
namespace {

void count_readers(std::vector<InspectedLayer>& layers) {
  std::unordered_map<std::string_view, int64_t*> last_written;
  for (InspectedLayer& layer : layers) {
    for (const std::string& input : layer.source.inputs) {
      const auto readers = last_written.find(input);
      if (readers != last_written.end()) ++*readers->second;
    }
    layer.readers.resize(layer.source.outputs.size());
    for (size_t i = 0; i < layer.readers.size(); ++i) {
      last_written[layer.source.outputs[i].name] = &layer.readers[i];
    }
  }
}

int64_t byte_size(const TensorInfo& tensor) {
  return static_cast<int64_t>(TensorType{tensor.dtype, tensor.shape}.byte_size());
}

Table layer_table(const Inspection& inspection) {
  Table table{layer_names(),         words("Type", 0, 11), words("Output", 0, 16),
              numbers("Parameters"), numbers("FLOPs"),     numbers("Bytes", 1)};
  const auto unless_zero = [](int64_t count) { return count > 0 ? format_count(count) : ""; };
  for (const InspectedLayer& layer : inspection.layers) {
    int64_t bytes = 0;
    for (const TensorInfo& output : layer.source.outputs) bytes += byte_size(output);
    add_row(table, {{layer.source.name},
                    {layer.source.type},
                    {format_shapes(output_shapes(layer.source))},
                    {unless_zero(layer.source.parameters)},
                    {unless_zero(layer.flops)},
                    {unless_zero(bytes)}});
  }
  return table;
}

// Lists each layer's tensors, with a running total of the bytes written.
class TensorTable {
 public:
  void add_layer(const SourceLayer& layer) {
    heading_ = {{layer.name}, {layer.type}};
    for (const std::string& input : layer.inputs) add({{"<-", Tone::faint}, {input, Tone::faint}});
    for (const TensorInfo& output : layer.outputs) {
      add_output(output, is_in_place(layer, output) ? " (in-place)" : "", 1);
    }
  }

  // Caffe puts a Split after a tensor with several readers, and counts a copy for each.
  void add_splits(const InspectedLayer& layer) {
    for (size_t i = 0; i < layer.readers.size(); ++i) {
      if (layer.readers[i] < 2) continue;
      heading_ = {{"(added by Caffe)", Tone::faint}, {"Split", Tone::faint}};
      add_output(layer.source.outputs[i], fmt::format(" ({} times)", layer.readers[i]),
                 layer.readers[i]);
    }
  }

  Table finish() && { return std::move(table_); }

 private:
  void add_output(const TensorInfo& output, const std::string& remark, int64_t copies) {
    bytes_ += copies * byte_size(output);
    add({{"->"},
         {output.name + remark},
         {to_string(output.shape)},
         {std::to_string(element_count(output.shape))},
         {std::to_string(bytes_)}});
  }

  void add(std::vector<Cell> cells) {
    cells.insert(cells.begin(), heading_.begin(), heading_.end());
    add_row(table_, std::move(cells));
    heading_.assign(2, {});
  }

  Table table_{layer_names(),
               words("Type", 2, 11),
               words(""),
               {.title = "Tensor", .min_width = 22, .keep = Keep::ends},
               words("Shape", 0, 16),
               numbers("Elements", 3),
               numbers("Bytes so far", 1)};
  std::vector<Cell> heading_;  // on a layer's first row only
  int64_t bytes_ = 0;
};

Table tensor_table(const Inspection& inspection) {
  TensorTable table;
  for (const InspectedLayer& layer : inspection.layers) {
    table.add_layer(layer.source);
    if (inspection.caffe_data_bytes) table.add_splits(layer);
  }
  return std::move(table).finish();
}

Facts totals(const Inspection& inspection) {
  Facts facts{
      model_fact(inspection.model),
      {"Outputs", format_tensors(inspection.outputs)},
      {"Work", fmt::format("{} in {}", format_flops(inspection.flops),
                           plural(std::ssize(inspection.layers), "layer"))},
      {"Memory", format_bytes(inspection.planned_bytes) + " planned for activations and scratch"}};
  if (const auto bytes = inspection.caffe_data_bytes) {
    facts.push_back({"In Caffe", fmt::format("{} (\"Memory required for data: {}\")",
                                             format_bytes(*bytes), *bytes)});
  }
  facts.push_back(seeded_weights_note(inspection.model));
  return facts;
}

}  // namespace

Inspection inspect(const Session& session) {
  const auto model = session.compile();
  Inspection result{.model = describe_model(session, *model),
                    .outputs = model->plan.results(),
                    .planned_bytes = static_cast<int64_t>(model->plan.arena_bytes()),
                    .caffe_data_bytes = model->caffe_data_bytes};
  const auto unfused = session.compile({}, {.fuse = false});
  const std::vector<SourceLayer>& layers = unfused->plan.layers();
  const Rows rows = rows_by_layer(layers, unfused->plan.steps());
  for (size_t i = 0; i < layers.size(); ++i) {
    result.layers.push_back({layers[i], rows.records[i].flops.value_or(0)});
    result.flops += result.layers.back().flops;
  }
  count_readers(result.layers);
  return result;
}

bool is_in_place(const SourceLayer& layer, const TensorInfo& output) {
  return std::find(layer.inputs.begin(), layer.inputs.end(), output.name) != layer.inputs.end();
}

Page report(const Inspection& inspection, bool tensors) {
  return {tensors ? tensor_table(inspection) : layer_table(inspection), totals(inspection)};
}

}  // namespace lamina
