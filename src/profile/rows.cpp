#include "profile/rows.h"

#include <algorithm>
#include <set>

#include "profile/text.h"

namespace lamina {
namespace {

void add_costs(LayerRecord& row, const std::vector<StepInfo>& steps,
               const std::vector<size_t>& members) {
  StepInfo sum;
  std::vector<std::string> kernels;
  double issued_flops = 0;
  for (const size_t member : members) {
    const StepInfo& step = steps[member];
    if (std::find(kernels.begin(), kernels.end(), step.kernel.name) == kernels.end()) {
      kernels.push_back(step.kernel.name);
    }
    sum.flops += step.flops;
    issued_flops += static_cast<double>(step.flops) / step.kernel.gain;
    sum.traffic_bytes += step.traffic_bytes;
    sum.allocated_bytes += step.allocated_bytes;
    sum.peak_bytes = std::max(sum.peak_bytes, step.peak_bytes);
    sum.kernel.scratch_bytes = std::max(sum.kernel.scratch_bytes, step.kernel.scratch_bytes);
    sum.kernel.weight_bytes += step.kernel.weight_bytes;
  }
  row.kernel = members.empty() ? "no step" : join(kernels, " + ");
  row.flops = sum.flops;
  if (sum.flops > 0) row.gain = static_cast<double>(sum.flops) / issued_flops;
  row.traffic_bytes = sum.traffic_bytes;
  row.allocated_bytes = sum.allocated_bytes;
  row.scratch_bytes = sum.kernel.scratch_bytes;
  row.weight_bytes = sum.kernel.weight_bytes;
  if (members.empty()) return;
  row.in_use_bytes = steps[members.back()].in_use_bytes;
  row.peak_bytes = sum.peak_bytes;
}

void add_row(Rows& rows, LayerRecord row, const std::vector<StepInfo>& steps,
             std::vector<size_t> members) {
  row.index = std::ssize(rows.records);
  add_costs(row, steps, members);
  rows.records.push_back(std::move(row));
  rows.steps.push_back(std::move(members));
}

bool same_layer(const StepInfo& a, const StepInfo& b) {
  return !a.layers.empty() && !b.layers.empty() && a.layers.front() == b.layers.front();
}

void add_source_layers(LayerRecord& row, const std::vector<SourceLayer>& layers,
                       const StepInfo& step) {
  std::vector<std::string>& names = row.source_layers;
  const auto known = std::ssize(names);
  for (const LayerId id : step.layers) {
    const SourceLayer& layer = layers.at(id);
    if (layer.backward) row.direction = "backward";
    if (std::count(names.begin(), names.begin() + known, layer.name) == 0)
      names.push_back(layer.name);
  }
}

// The time to move `bytes` from the smallest level that holds `footprint`.
Floor transfer(size_t bytes, size_t footprint, const Ceilings& ceilings) {
  for (const Ceilings::Level& level : ceilings.levels) {
    if (footprint > level.capacity_bytes) continue;
    return {static_cast<double>(bytes) / level.gigabytes_per_second / 1e6, level.name};
  }
  return {};
}

Floor combine(const Floor& a, const Floor& b) {
  return {a.time_ms + b.time_ms, (a.time_ms >= b.time_ms ? a : b).memory_level};
}

// A step's weights were last read a whole run ago, so they come from the level that holds all of
// the model's. Its activations were written a moment ago.
Floor floor_of(const StepInfo& step, size_t model_weight_bytes, const Ceilings& ceilings) {
  const size_t weights = std::min(step.kernel.weight_bytes, step.traffic_bytes);
  const size_t activations = step.traffic_bytes - weights;
  const Floor memory = combine(transfer(activations, activations, ceilings),
                               transfer(weights, model_weight_bytes, ceilings));
  const double peak = ceilings.gflops * step.kernel.gain * 1e6;
  const Floor compute{static_cast<double>(step.flops) / peak};
  return compute.time_ms >= memory.time_ms ? compute : memory;
}

}  // namespace

Rows rows_by_step(const std::vector<SourceLayer>& layers, const std::vector<StepInfo>& steps) {
  const bool joins = !layers.empty() && layers.back().backward;
  Rows rows;
  for (size_t index = 0; index < steps.size();) {
    const StepInfo& step = steps[index];
    std::vector<size_t> members{index};
    for (++index; index < steps.size() && joins && same_layer(steps[index], step); ++index) {
      members.push_back(index);
    }
    const StepInfo& last = steps[members.back()];
    LayerRecord row{.name = step.name, .type = step.type, .shapes = last.shapes};
    if (members.size() > 1) row.type = layers.at(step.layers.front()).type;
    for (const size_t member : members) add_source_layers(row, layers, steps[member]);
    add_row(rows, std::move(row), steps, std::move(members));
  }
  return rows;
}

Rows rows_by_layer(const std::vector<SourceLayer>& layers, const std::vector<StepInfo>& steps) {
  if (layers.empty()) return rows_by_step(layers, steps);
  RowSteps members(layers.size());
  LayerId owner = 0;  // a step that names no layer goes with the one before it
  for (size_t index = 0; index < steps.size(); ++index) {
    if (steps[index].is_overhead) continue;
    if (!steps[index].layers.empty()) owner = steps[index].layers.front();
    members.at(owner).push_back(index);
  }
  Rows rows;
  for (size_t index = 0; index < layers.size(); ++index) {
    const SourceLayer& layer = layers[index];
    LayerRecord row{.name = layer.name, .type = layer.type, .shapes = output_shapes(layer)};
    row.source_layers = {layer.name};
    if (layer.backward) row.direction = "backward";
    add_row(rows, std::move(row), steps, std::move(members[index]));
  }
  for (size_t index = 0; index < steps.size(); ++index) {
    const StepInfo& step = steps[index];
    if (step.is_overhead) {
      add_row(rows, {.name = step.name, .type = step.type, .shapes = step.shapes}, steps, {index});
    }
  }
  return rows;
}

std::vector<std::string> layers_without_step(const std::vector<SourceLayer>& layers,
                                             const std::vector<StepInfo>& steps) {
  std::vector<bool> has_step(layers.size());
  for (const StepInfo& step : steps) {
    for (const LayerId layer : step.layers) has_step.at(layer) = true;
  }
  std::vector<std::string> names;
  for (size_t index = 0; index < layers.size(); ++index) {
    if (!has_step[index] && !layers[index].backward) names.push_back(layers[index].name);
  }
  return names;
}

void add_floors(Rows& rows, const std::vector<StepInfo>& steps, const Ceilings& ceilings) {
  size_t weight_bytes = 0;
  for (const StepInfo& step : steps) weight_bytes += step.kernel.weight_bytes;
  for (size_t row = 0; row < rows.records.size(); ++row) {
    std::optional<Floor>& sum = rows.records[row].floor;
    for (const size_t step : rows.steps[row]) {
      if (steps[step].is_overhead) continue;
      const Floor floor = floor_of(steps[step], weight_bytes, ceilings);
      sum = sum ? combine(*sum, floor) : floor;
    }
  }
}

void add_held_bytes(Rows& rows, const std::vector<StepInfo>& steps) {
  size_t turn = steps.size();  // the first step of the backward pass
  for (size_t row = 0; row < rows.records.size(); ++row) {
    if (rows.records[row].direction == "forward" || rows.steps[row].empty()) continue;
    turn = std::min(turn, rows.steps[row].front());
  }
  for (size_t row = 0; row < rows.records.size(); ++row) {
    if (rows.records[row].direction != "forward") continue;
    size_t bytes = 0;
    for (const size_t step : rows.steps[row]) {
      for (const Allocation& allocation : steps[step].allocations) {
        if (allocation.offset && allocation.last_step >= turn) bytes += allocation.bytes;
      }
    }
    rows.records[row].held_bytes = bytes;
  }
}

std::vector<TensorRecord> add_dataflow(Rows& rows, const std::vector<StepInfo>& steps) {
  std::vector<int64_t> row_of(steps.size());
  for (const LayerRecord& row : rows.records) {
    for (const size_t step : rows.steps[row.index]) row_of[step] = row.index;
  }
  std::vector<TensorRecord> tensors;
  for (LayerRecord& row : rows.records) {
    std::set<int64_t> inputs;
    for (const size_t step : rows.steps[row.index]) {
      for (const size_t source : steps[step].sources) inputs.insert(row_of[source]);
      for (const auto& [bytes, last_step, offset] : steps[step].allocations) {
        tensors.push_back({row.name, static_cast<int64_t>(bytes), row.index,
                           std::max(row.index, row_of[last_step]), offset});
      }
    }
    inputs.erase(row.index);
    row.inputs.assign(inputs.begin(), inputs.end());
  }
  return tensors;
}

int64_t count_parameters(const std::vector<SourceLayer>& layers) {
  int64_t count = 0;
  for (const SourceLayer& layer : layers) count += layer.parameters;
  return count;
}

std::vector<Shape> output_shapes(const SourceLayer& layer) {
  std::vector<Shape> shapes;
  shapes.reserve(layer.outputs.size());
  for (const TensorInfo& output : layer.outputs) shapes.push_back(output.shape);
  return shapes;
}

}  // namespace lamina
