#include "train/caffe/filler.h"

#include <numeric>

#include "core/error.h"

namespace lamina::train {
namespace {

using caffe::training::Filler;

int64_t dim_or_one(const Shape& shape, size_t axis) {
  return axis < shape.size() ? shape[axis] : 1;
}

double fan(const Filler& filler, const Shape& shape) {
  const auto per = [&](size_t axis) {
    return 1.0 * element_count(shape) / dim_or_one(shape, axis);
  };
  if (filler.variance_norm() == Filler::AVERAGE) return (per(0) + per(1)) / 2;
  return per(filler.variance_norm() == Filler::FAN_IN ? 0 : 1);
}

void make_rows_sum_to_one(std::span<float> values, int64_t rows) {
  const size_t length = values.size() / rows;
  for (size_t first = 0; first < values.size(); first += length) {
    const std::span row = values.subspan(first, length);
    const double sum = std::accumulate(row.begin(), row.end(), 0.0);
    for (float& value : row) value = static_cast<float>(value / sum);
  }
}

void fill_bilinear(std::span<float> values, const Shape& shape) {
  if (shape.size() != 4 || shape[2] != shape[3]) {
    fail("the bilinear filler got shape {}, expected square filters", to_string(shape));
  }
  const int64_t side = shape[3];
  const double factor = std::ceil(side / 2.0);
  const auto tent = [&](int64_t cell) { return 1 - std::abs(cell - (side - 1) / 2.0) / factor; };
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    values[index] = static_cast<float>(tent(index % side) * tent(index / side % side));
  }
}

}  // namespace

Tensor fill(const Filler& filler, const Shape& shape, Random random) {
  Tensor tensor = Tensor::uninitialized({DType::f32, shape});
  const std::span values = tensor.mutable_values<float>();
  const auto uniform = [&](double low, double high) {
    for (float& value : values) value = static_cast<float>(low + (high - low) * random.uniform());
  };
  const auto normal = [&](double mean, double deviation) {
    for (float& value : values) value = static_cast<float>(mean + deviation * random.normal());
  };
  const std::string& type = filler.type();
  if (type == "constant") {
    std::ranges::fill(values, filler.value());
  } else if (type == "uniform") {
    uniform(filler.min(), filler.max());
  } else if (type == "gaussian") {
    normal(filler.mean(), filler.std());
    // On average, each input keeps `sparse` of its weights.
    for (size_t index = 0; filler.sparse() >= 0 && index < values.size(); ++index) {
      if (random.below(dim_or_one(shape, 0)) >= filler.sparse()) values[index] = 0;
    }
  } else if (type == "positive_unitball") {
    uniform(0, 1);
    make_rows_sum_to_one(values, dim_or_one(shape, 0));
  } else if (type == "xavier") {
    const double bound = std::sqrt(3 / fan(filler, shape));
    uniform(-bound, bound);
  } else if (type == "msra") {
    normal(0, std::sqrt(2 / fan(filler, shape)));
  } else if (type == "bilinear") {
    fill_bilinear(values, shape);
  } else {
    fail(
        "the filler is '{}', expected constant, uniform, gaussian, positive_unitball, xavier, msra "
        "or bilinear",
        type);
  }
  return tensor;
}

}  // namespace lamina::train
