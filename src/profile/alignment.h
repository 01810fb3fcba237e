#pragma once

#include "profile/compare.h"

namespace lamina {

// Groups the rows that share a source layer and a direction, so that each result's fusions fall
// within one group. The groups have rows, but no times yet.
std::vector<LayerGroup> align_layers(const std::vector<Profile>& results);

std::vector<SetUpDifference> set_up_differences(const std::vector<Profile>& results);

}  // namespace lamina
