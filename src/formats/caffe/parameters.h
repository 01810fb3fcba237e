#pragma once

#include "formats/caffe/caffemodel.h"
#include "formats/caffe/seeded.h"
#include "graph/builder.h"

namespace lamina::caffe {

// Hands the layers of one graph their blobs: trained where the file has them, otherwise seeded.
class Parameters {
 public:
  struct Usage {
    int blobs = 0;
    int64_t new_values = 0;  // those not shared with an earlier layer
    bool seeded = false;
  };

  explicit Parameters(const TrainedWeights& trained) : trained_(trained) {}

  // The layer's next blob. Throws if the file's has another shape.
  ValueId take(const schema::Layer& spec, const Shape& shape, Spread spread, GraphBuilder& graph);

  // Ends a layer. Throws if the file has more blobs for it than were taken.
  Usage finish(const schema::Layer& spec);

 private:
  const StoredBlob* find(const schema::Layer& spec, const std::string& shared_name) const;
  [[noreturn]] void fail_on_count(size_t stored, std::string_view expected) const;

  const TrainedWeights& trained_;
  std::unordered_map<std::string, std::pair<std::string, Tensor>> shared_;  // its name in the graph
  Usage usage_;
};

}  // namespace lamina::caffe
