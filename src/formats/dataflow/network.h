#pragma once

#include "formats/dataflow/layer.h"
#include "formats/network.h"

namespace lamina::dataflow {

// The part of `whole` that `options` selects. `rules` must outlive the network. `origin` gives
// its name, format and path.
std::unique_ptr<Network> open(const Model& whole, const Rules& rules, NetworkInfo origin,
                              const OpenOptions& options);

}  // namespace lamina::dataflow
