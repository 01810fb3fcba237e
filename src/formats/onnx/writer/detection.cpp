#include <cmath>
#include <numeric>

#include "core/error.h"
#include "formats/onnx/writer/step.h"

namespace lamina::onnx::writer {
namespace {

std::string slice(Draft& draft, const std::string& x, int64_t axis, int64_t start, int64_t end) {
  return draft.add("Slice", {x, draft.list({start}), draft.list({end}), draft.list({axis})});
}

std::string reshape(Draft& draft, const std::string& x, const Integers& shape) {
  return draft.add("Reshape", {x, draft.list(shape)});
}

struct Best {
  std::string values;
  std::string indices;
};

Best top(Draft& draft, const std::string& x, int64_t count) {
  const std::string values = draft.add("TopK", {x, draft.list({count})}, {}, 2);
  return {values, draft.nodes.back().outputs[1]};
}

std::string suppress(Draft& draft, const std::string& boxes, const std::string& scores,
                     const Suppression& rule) {
  if (rule.decay != 1) fail("ONNX has no suppression whose threshold decays");
  Names inputs{boxes, scores, draft.list({std::min<int64_t>(rule.max_kept, INT32_MAX)}),
               draft.filled({DType::f32, {1}}, std::min(rule.max_overlap, 1.0F))};
  if (std::isfinite(rule.min_score))
    inputs.push_back(draft.filled({DType::f32, {1}}, rule.min_score));
  return draft.add("NonMaxSuppression", inputs);
}

// SSD's last stage. Its candidates are the best few boxes of each image and class, in that order,
// which is also the order of the result. So the work is to mark those that stay.
class Detections {
 public:
  Detections(Step& step, const DetectionOutput& op)
      : step_(step),
        draft_(step.draft),
        op_(op),
        priors_(step.type(1).shape[1]),
        classes_(step.type(1).shape[2]),
        visited_(std::min(priors_, op.suppression.max_visited)),
        none_(draft_.scalar(-INFINITY)) {}

  std::string write() {
    const Best best = top(draft_, class_scores(), visited_);  // [images, classes, visited]
    const std::string boxes = boxes_at(best.indices);
    const std::string stays = reshape(draft_, survivors(boxes, best.values), {-1});
    const std::string count = draft_.add("Gather", {shape_of(boxes), draft_.scalar(0, DType::i64)});
    const std::string images =
        draft_.add("Range", {draft_.scalar(0), cast(count, DType::f32), draft_.scalar(1)});

    // Without any box, each image gets a row of its number and then -1s.
    const std::string blanks = draft_.add(
        "Pad", {reshape(draft_, images, {-1, 1}), draft_.list({0, 0, 0, 6}), draft_.scalar(-1)});
    const std::string any =
        cast(draft_.add("ReduceSum", {cast(stays, DType::f32)}), DType::boolean);
    const std::string all_rows =
        draft_.add("Concat", {rows(images, best.values, boxes), blanks}, on_axis(0));
    const std::string wanted =
        draft_.add("Concat", {stays, like(images, draft_.add("Not", {any}))}, on_axis(0));
    return draft_.add("Compress", {all_rows, wanted}, on_axis(0));
  }

 private:
  std::string shape_of(const std::string& x) { return draft_.add("Shape", {x}); }
  std::string like(const std::string& model, const std::string& x) {
    return draft_.add("Expand", {x, shape_of(model)});
  }
  std::string cast(const std::string& x, DType to) {
    return draft_.add("Cast", {x}, {{"to", element_code(to)}});
  }
  std::string class_numbers(const Shape& shape) {
    std::vector<float> numbers(classes_);
    std::iota(numbers.begin(), numbers.end(), 0);
    return draft_.constant(Tensor::of(shape, numbers));
  }

  // [images, classes, priors], without the background's.
  std::string class_scores() {
    const std::string background = draft_.scalar(static_cast<double>(op_.background));
    const std::string skipped = draft_.add("Equal", {class_numbers({classes_}), background});
    return draft_.add("Transpose", {draft_.add("Where", {skipped, none_, step_.input(1)})},
                      {{"perm", Integers{0, 2, 1}}});
  }

  // [images, 1 or classes, priors, 4]
  std::string decode() {
    const auto of = [&](const char* op, const std::string& a, const std::string& b) {
      return draft_.add(op, {a, b});
    };
    const auto half = [&](const std::string& x, int64_t which) {
      return slice(draft_, x, -1, 2 * which, 2 * which + 2);
    };
    const std::string corners = slice(draft_, step_.input(2), 0, 0, 1);
    const std::string offsets =
        of("Mul", draft_.add("Transpose", {step_.input(0)}, {{"perm", Integers{0, 2, 1, 3}}}),
           slice(draft_, step_.input(2), 0, 1, 2));
    if (op_.coding == DetectionOutput::Coding::corner) return of("Add", corners, offsets);
    const std::string size = of("Sub", half(corners, 1), half(corners, 0));
    if (op_.coding == DetectionOutput::Coding::corner_size) {
      return of("Add", corners,
                of("Mul", offsets, draft_.add("Concat", {size, size}, on_axis(-1))));
    }
    const std::string half_size = of("Mul", size, draft_.scalar(0.5));
    const std::string centre =
        of("Add", of("Add", half(corners, 0), half_size), of("Mul", half(offsets, 0), size));
    const std::string reach = of("Mul", draft_.add("Exp", {half(offsets, 1)}), half_size);
    return draft_.add("Concat", {of("Sub", centre, reach), of("Add", centre, reach)}, on_axis(-1));
  }

  // [images, classes, visited, 4]
  std::string boxes_at(const std::string& indices) {
    std::string boxes = decode();
    if (op_.clip) boxes = activate(draft_, {Activation::Kind::clip, 0, 1}, boxes);
    const std::string places = reshape(draft_, indices, {0, 0, 0, 1});
    return draft_.add("GatherElements",
                      {draft_.add("Expand", {boxes, draft_.list({1, classes_, 1, 1})}),
                       draft_.add("Expand", {places, draft_.list({1, 1, 1, 4})})},
                      on_axis(2));
  }

  // Booleans, [images, classes visited].
  std::string survivors(const std::string& boxes, const std::string& scores) {
    const std::string kept = suppress(draft_, reshape(draft_, boxes, {-1, visited_, 4}),
                                      reshape(draft_, scores, {-1, 1, visited_}), op_.suppression);
    const auto column = [&](int64_t index) {
      return draft_.add("Gather", {kept, draft_.scalar(static_cast<double>(index), DType::i64)},
                        on_axis(1));
    };
    const std::string places =
        draft_.add("Add", {draft_.add("Mul", {column(0), draft_.list({visited_})}), column(2)});
    const std::string all = reshape(draft_, scores, {-1});
    std::string left = draft_.add("ScatterElements",
                                  {like(all, none_), places, draft_.add("Gather", {all, places})});
    left = reshape(draft_, left, {-1, classes_ * visited_});
    if (op_.max_per_image < classes_ * visited_) {
      const Best best = top(draft_, left, op_.max_per_image);
      left =
          draft_.add("ScatterElements", {like(left, none_), best.indices, best.values}, on_axis(1));
    }
    return draft_.add("Greater", {left, none_});
  }

  // [images classes visited, 7]
  std::string rows(const std::string& images, const std::string& scores, const std::string& boxes) {
    const std::string column = reshape(draft_, scores, {0, 0, 0, 1});
    const Names columns{like(column, reshape(draft_, images, {-1, 1, 1, 1})),
                        like(column, class_numbers({classes_, 1, 1})), column, boxes};
    return reshape(draft_, draft_.add("Concat", columns, on_axis(-1)), {-1, 7});
  }

  Step& step_;
  Draft& draft_;
  const DetectionOutput& op_;
  int64_t priors_;
  int64_t classes_;
  int64_t visited_;
  std::string none_;  // a score below any other
};

}  // namespace

std::string write(Step& step, const TopK& op) {
  Draft& draft = step.draft;
  draft.add("TopK", {step.input(0), draft.computed_list({step.shape[op.axis]})},
            {{"axis", int64_t{op.axis}}, {"largest", int64_t{op.largest ? 1 : 0}}}, 2);
  return draft.nodes.back().outputs[1];
}

std::string write(Step& step, const NonMaxSuppression& op) {
  if (op.suppression.max_visited < step.type().shape[1]) {
    fail("ONNX has no suppression that visits only the best boxes");
  }
  return suppress(step.draft, step.input(0), step.input(1), op.suppression);
}

std::string write(Step& step, const DetectionOutput& op) {
  if (!is_fixed(step.input_shapes[1][1])) fail("its priors change with the input's size");
  return Detections(step, op).write();
}

std::string write(Step& step, const RoiPool& op) {
  return step.draft.add(
      "MaxRoiPool", step.inputs,
      {{"pooled_shape", Integers{op.size[0], op.size[1]}}, {"spatial_scale", op.scale}});
}

std::string write(Step& step, const RoiAlign& op) {
  Draft& draft = step.draft;
  const std::string images = reshape(draft, slice(draft, step.input(1), 1, 0, 1), {-1});
  return draft.add("RoiAlign",
                   {step.input(0), slice(draft, step.input(1), 1, 1, 5),
                    draft.add("Cast", {images}, {{"to", element_code(DType::i64)}})},
                   {{"output_height", op.size[0]},
                    {"output_width", op.size[1]},
                    {"spatial_scale", op.scale},
                    {"sampling_ratio", op.points},
                    {"coordinate_transformation_mode",
                     std::string(op.half_pixel ? "half_pixel" : "output_half_pixel")}});
}

}  // namespace lamina::onnx::writer
