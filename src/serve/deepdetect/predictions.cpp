#include "serve/deepdetect/predictions.h"

#include <cmath>
#include <numeric>

#include "image/classes.h"
#include "image/output_summary.h"
#include "serve/limits.h"

namespace lamina::serve {
namespace {

constexpr int64_t kValuesPerEntry = 16;  // the memory of an object, in that of plain values

void apply_softmax(std::vector<double>& scores) {
  const double most = *std::ranges::max_element(scores);
  for (double& score : scores) score = std::exp(score - most);
  const double sum = std::accumulate(scores.begin(), scores.end(), 0.0);
  for (double& score : scores) score /= sum;
}

int64_t at_most(std::optional<int64_t> limit, int64_t fallback) {
  const int64_t count = limit.value_or(fallback);
  return count <= 0 ? INT64_MAX : count;
}

// The cell of a mask that a pixel's centre lies in, or -1.
int64_t cell_at(int64_t pixel, double begin, double end, int64_t cells) {
  const double place = (static_cast<double>(pixel) + 0.5 - begin) / (end - begin);
  return place >= 0 && place < 1 ? static_cast<int64_t>(place * static_cast<double>(cells)) : -1;
}

Decoding decoding_for(const OutputSettings& output) {
  return output.mask && output.decoding == Decoding::automatic ? Decoding::mask : output.decoding;
}

}  // namespace

void mark_last(Json& list) {
  if (!list.empty()) list.back()["last"] = true;
}

void PredictionWriter::spend(int64_t values) const {
  budget_ -= values;
  if (budget_ < 0)
    fail("the answer would have over {} values; ask for fewer pictures or classes",
         kMaxAnswerValues);
}

Json PredictionWriter::features(const Tensor& tensor) const {
  spend(tensor.size());
  const std::vector<double> values = values_of(tensor);
  Json list = Json::array();
  std::string bits;
  for (const double value : values) {
    if (output_.string_binarized) {
      bits += value > 0 ? '1' : '0';
    } else if (output_.bool_binarized) {
      list.push_back(value > 0);
    } else {
      list.push_back(!output_.binarized ? value : value > 0 ? 1.0 : 0.0);
    }
  }
  return {{"vals", output_.string_binarized ? Json(bits) : std::move(list)}};
}

// DeepDetect passes a network's scores on as they are. Other models often end in logits.
Json PredictionWriter::classes(const Tensor& tensor) const {
  std::vector<double> scores = values_of(tensor);
  const bool is_regression = parameters_.regression;
  if (parameters_.classes.value_or(tensor.size()) != tensor.size()) {
    fail("nclasses is {}, but the network gives {} scores", parameters_.classes.value_or(0),
         tensor.size());
  }
  if (parameters_.input.library == Library::own && !is_regression) {
    check_labels(model_.labels.size(), tensor.size());
    if (!model_.ends_in_probabilities && !are_probabilities(scores)) apply_softmax(scores);
  }
  Json list = Json::array();
  for (const int64_t index : top_classes(scores, at_most(output_.best, is_regression ? -1 : 1))) {
    if (scores[index] < output_.threshold.value_or(-INFINITY)) break;
    spend(kValuesPerEntry);
    list.push_back({{is_regression ? "val" : "prob", scores[index]}, {"cat", model_.label(index)}});
  }
  mark_last(list);
  return {{is_regression ? "vector" : "classes", std::move(list)}};
}

Json PredictionWriter::boxes(const Boxes& found, Extent picture) const {
  const auto corner = [](double place, int64_t side) {
    return std::clamp(place / static_cast<double>(side), 0.0, 1.0) * static_cast<double>(side - 1);
  };
  Json list = Json::array();
  std::map<Json, int64_t> classes_by_place;
  for (const auto& [what, where] : found) {
    if (std::ssize(list) == at_most(output_.best_boxes, -1)) break;
    if (std::isnan(where.left + where.top + where.right + where.bottom)) continue;
    const Json place{{"xmin", corner(where.left, picture.width)},
                     {"ymin", corner(where.top, picture.height)},
                     {"xmax", corner(where.right, picture.width)},
                     {"ymax", corner(where.bottom, picture.height)}};
    if (++classes_by_place[place] > at_most(output_.best, 1)) continue;
    spend(2 * kValuesPerEntry);
    list.push_back({{"prob", what.score}, {"cat", model_.label(what.index)}, {"bbox", place}});
  }
  mark_last(list);
  return {{"classes", std::move(list)}};
}

// A pixel that the model did not see, since it was cropped away, has class -1.
Json PredictionWriter::mask(const Mask& found, Extent picture) const {
  spend(picture.height * picture.width);
  Json::array_t values;
  values.reserve(picture.height * picture.width);
  for (int64_t y = 0; y < picture.height; ++y) {
    const int64_t row = cell_at(y, found.where.top, found.where.bottom, found.extent.height);
    for (int64_t x = 0; x < picture.width; ++x) {
      const int64_t column = cell_at(x, found.where.left, found.where.right, found.extent.width);
      values.emplace_back(row < 0 || column < 0 ? -1
                                                : found.classes[row * found.extent.width + column]);
    }
  }
  Json prediction{{"imgsize", {{"height", picture.height}, {"width", picture.width}}}};
  prediction["vals"] = std::move(values);
  return prediction;
}

Json PredictionWriter::write(const NamedTensors& outputs, Extent picture) const {
  if (parameters_.unsupervised || !parameters_.extract_layer.empty())
    return features(outputs.back().second);
  for (const Finding& finding :
       decode(outputs, preprocessor_, picture, {decoding_for(output_), output_.threshold})) {
    if (const auto* found = std::get_if<Boxes>(&finding)) return boxes(*found, picture);
    if (const auto* found = std::get_if<Mask>(&finding); found && !output_.boxes)
      return mask(*found, picture);
  }
  if (output_.boxes)
    fail(
        "parameters.output.bbox is true, but no output is a list of boxes; see "
        "parameters.output.decode");
  // Caffe orders its outputs by name.
  const bool by_name = parameters_.input.library == Library::caffe;
  const NamedTensors::value_type* last = nullptr;
  for (const auto& output : outputs) {
    const bool has_scores = parameters_.regression || class_count(output.second.type()) > 0;
    if (has_scores && (last == nullptr || !by_name || output.first > last->first)) last = &output;
  }
  if (last != nullptr) return classes(last->second);
  return features(outputs.back().second);
}

std::string task_of(const Parameters& parameters, const ServedModel* model) {
  const OutputSettings& output = parameters.output;
  if (parameters.regression) return "regression";
  if (decoding_for(output) == Decoding::mask) return "segmentation";
  if (output.boxes) return "detection";
  if (model == nullptr || parameters.unsupervised) return "classification";
  std::string task = "detection";
  for (const TensorInfo& result : model->results) {
    const Shape& dims = result.shape;
    if (std::ranges::count(dims, kFreeDim) > 0) continue;
    if (class_count({result.dtype, dims}) > 0) return "classification";
    if (dims.size() == 4 && dims[1] > 1 && dims[2] > 1) task = "segmentation";
  }
  return model->results.empty() ? "segmentation" : task;
}

}  // namespace lamina::serve
