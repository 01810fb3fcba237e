#pragma once

#include "profile/record.h"
#include "profile/statistics.h"
#include "runtime/plan.h"

namespace lamina {

// A profile's rows before any time is known.
struct Rows {
  std::vector<LayerRecord> records;
  RowSteps steps;
};

// With a backward pass, the steps that one layer takes in a row are joined.
Rows rows_by_step(const std::vector<SourceLayer>& layers, const std::vector<StepInfo>& steps);

// For the steps of an unfused plan. A layer that costs no step has a row too.
Rows rows_by_layer(const std::vector<SourceLayer>& layers, const std::vector<StepInfo>& steps);

std::vector<std::string> layers_without_step(const std::vector<SourceLayer>& layers,
                                             const std::vector<StepInfo>& steps);

// Sets each row's floor. A row of several steps has the sum of theirs, and the bound of the
// largest.
void add_floors(Rows& rows, const std::vector<StepInfo>& steps, const Ceilings& ceilings);

// Sets how much of what each forward row allocates is still needed in the backward pass.
void add_held_bytes(Rows& rows, const std::vector<StepInfo>& steps);

// Gives the rows their edges, and returns the lifetimes of their activations.
std::vector<TensorRecord> add_dataflow(Rows& rows, const std::vector<StepInfo>& steps);

int64_t count_parameters(const std::vector<SourceLayer>& layers);
std::vector<Shape> output_shapes(const SourceLayer& layer);

}  // namespace lamina
