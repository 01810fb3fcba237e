#pragma once

#include "profile/page.h"
#include "profile/record.h"
#include "runtime/session.h"

namespace lamina {

struct InspectedLayer {
  SourceLayer source;
  int64_t flops = 0;
  std::vector<int64_t> readers;  // how often later layers read each output
};

struct Inspection {
  ModelRecord model;
  std::vector<TensorInfo> outputs;
  std::vector<InspectedLayer> layers;
  int64_t flops = 0;
  int64_t planned_bytes = 0;
  std::optional<int64_t> caffe_data_bytes;
};

// Plans the network, but runs nothing and packs no weights.
Inspection inspect(const Session& session);

bool is_in_place(const SourceLayer& layer, const TensorInfo& output);

// A row for each layer or, with `tensors`, for each tensor that a layer reads and writes.
Page report(const Inspection& inspection, bool tensors);

}  // namespace lamina
