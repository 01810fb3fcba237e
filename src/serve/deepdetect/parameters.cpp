#include "serve/deepdetect/parameters.h"

#include "runtime/session.h"
#include "serve/deepdetect/envelope.h"
#include "serve/deepdetect/measures.h"

namespace lamina::serve {
namespace {

// These choose how DeepDetect stores or batches its data, and change no result.
template <class T>
void pass_over(Fields& fields, std::string_view path) {
  fields.take_or<T>(path, {});
}

void take_colours(Fields& fields, InputSettings& input) {
  fields.take("parameters.input.bw", input.grey);
  fields.take("parameters.input.rgb", input.rgb);
  fields.take("parameters.input.mean", input.mean);
  fields.take("parameters.input.std", input.deviation);
  fields.take("parameters.input.scale", input.scale);
  const bool scales = input.scale.value_or(1) != 1 ||
                      std::ranges::count(input.deviation, 1) < std::ssize(input.deviation);
  if (scales && input.library == Library::caffe && input.base.preset.empty()) {
    fail(
        "parameters.input.std and scale are not supported for Caffe, where DeepDetect does not "
        "apply them either; remove them, or have them applied with \"preprocess\": \"raw\"");
  }
}

void take_input(Fields& fields, InputSettings& input) {
  if (fields.take_or<std::string>("parameters.input.connector", "image") != "image") {
    throw Fault(404, 1004, "the only connector is 'image'");
  }
  fields.take("parameters.input.width", input.width, 1, kMaxSide);
  fields.take("parameters.input.height", input.height, 1, kMaxSide);
  fields.take("parameters.input.crop_width", input.crop_width, 0, kMaxSide);
  fields.take("parameters.input.crop_height", input.crop_height, 0, kMaxSide);
  if (std::string name; fields.take("parameters.input.interp", name)) {
    input.interpolation = "opencv-" + name;
    if (std::ranges::count(kInterpolationNames, input.interpolation) == 0) {
      fail("parameters.input.interp: expected nearest, linear, cubic, area or lanczos4, got {:.40}",
           name);
    }
  }
  fields.take("parameters.input.preprocess", input.base.preset);
  take_colours(fields, input);
  fields.allow_only("parameters.input.histogram_equalization", false);
  fields.allow_only("parameters.input.unchanged_data", false);
  pass_over<bool>(fields, "parameters.input.keep_orig");
}

void take_shared(Fields& fields, Parameters& parameters) {
  with_code(kInputError, [&] { take_input(fields, parameters.input); });
  fields.take("parameters.mllib.gpu", parameters.gpu);
  const auto ids = fields.take_or<std::vector<int64_t>>("parameters.mllib.gpuid", {0});
  if (ids != std::vector<int64_t>{0} && ids != std::vector<int64_t>{-1}) {
    fail("parameters.mllib.gpuid is supported only as 0; choose the GPU with CUDA_VISIBLE_DEVICES");
  }
  pass_over<int64_t>(fields, "parameters.mllib.net.test_batch_size");
  pass_over<int64_t>(fields, "parameters.mllib.test_batch_size");
}

void take_output(Fields& fields, OutputSettings& output) {
  fields.take("parameters.input.segmentation", output.mask);
  fields.take("parameters.output.best", output.best, -1);
  fields.take("parameters.output.best_bbox", output.best_boxes, -1);
  fields.take("parameters.output.confidence_threshold", output.threshold);
  fields.take("parameters.output.bbox", output.boxes);
  fields.take("parameters.output.binarized", output.binarized);
  fields.take("parameters.output.bool_binarized", output.bool_binarized);
  fields.take("parameters.output.string_binarized", output.string_binarized);
  if (std::string name; fields.take("parameters.output.decode", name))
    output.decoding = parse_decoding(name);
}

void take_solver(Fields& fields, SolverSettings& solver) {
  const auto at = [](std::string_view key) {
    return "parameters.mllib.solver." + std::string(key);
  };
  fields.take(at("iterations"), solver.iterations, 1);
  fields.take(at("iter_size"), solver.iter_size, 1);
  fields.take(at("stepsize"), solver.stepsize, 1);
  fields.take(at("test_interval"), solver.test_interval, 0);
  fields.take(at("snapshot"), solver.snapshot, 0);
  fields.take(at("base_lr"), solver.base_lr);
  fields.take(at("gamma"), solver.gamma);
  fields.take(at("power"), solver.power);
  fields.take(at("momentum"), solver.momentum);
  fields.take(at("weight_decay"), solver.weight_decay);
  fields.take(at("rms_decay"), solver.rms_decay);
  fields.take(at("test_initialization"), solver.test_initialization);
  fields.take(at("stepvalue"), solver.stepvalues);
  fields.take(at("snapshot_prefix"), solver.snapshot_prefix);
  if (std::string name; fields.take(at("solver_type"), name)) {
    solver.rule = with_context(at("solver_type"), [&] { return train::parse_rule(name); });
  }
  if (std::string name; fields.take(at("lr_policy"), name)) {
    solver.policy = with_context(at("lr_policy"), [&] { return train::parse_policy(name); });
  }
}

}  // namespace

void take_for_prediction(Fields& fields, Parameters& parameters) {
  take_shared(fields, parameters);
  take_output(fields, parameters.output);
  fields.take("parameters.mllib.extract_layer", parameters.extract_layer);
}

void take_for_training(Fields& fields, Parameters& parameters) {
  take_shared(fields, parameters);
  TrainingSettings& training = parameters.training;
  take_solver(fields, training.solver);
  fields.take("parameters.input.test_split", training.test_split);
  fields.take("parameters.input.seed", training.seed, -1, INT64_MAX);
  fields.take("parameters.mllib.net.batch_size", training.batch, 1);
  fields.take("parameters.mllib.mirror", training.mirror);
  fields.take("parameters.mllib.resume", training.resume);
  fields.take("parameters.output.measure", training.measures);
  std::ranges::for_each(training.measures, check_measure);
  fields.allow_only("parameters.mllib.rotate", false);
  fields.allow_only("parameters.input.bbox", false);
  for (const char* path : {"parameters.input.db", "parameters.mllib.db", "parameters.input.shuffle",
                           "parameters.output.measure_hist"}) {
    pass_over<bool>(fields, path);
  }
}

void take_for_creation(Fields& fields, Parameters& parameters) {
  fields.take("parameters.mllib.nclasses", parameters.classes, 0);
  fields.take("parameters.mllib.ntargets", parameters.classes, 1);
  fields.take("parameters.mllib.regression", parameters.regression);
  fields.take("parameters.mllib.finetuning", parameters.finetuning);
  take_for_prediction(fields, parameters);
  take_for_training(fields, parameters);
}

LoadOptions on_device(LoadOptions load, const Parameters& parameters) {
  if (!parameters.gpu || load.device != "cpu") return load;
  load.device = "cuda";
  with_context("parameters.mllib.gpu", [&] { backend_for(load); });
  return load;
}

}  // namespace lamina::serve
