#include "cli/model_options.h"

#include <utility>

#include "core/error.h"
#include "formats/zoo/zoo.h"
#include "image/findings.h"

namespace lamina::cli {
namespace {

void add_shape(std::map<std::string, Shape>& shapes, const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos || equals == 0) fail("expected NAME=1x3x224x224");
  Shape shape;
  for (size_t end = equals; end != std::string::npos;) {
    const size_t start = end + 1;
    end = text.find('x', start);
    store(text.substr(start, end - start), shape);
  }
  if (!shapes.emplace(text.substr(0, equals), shape).second) fail("this input has a shape already");
}

template <class Value, class Field>
void vary(std::vector<LoadOptions>& set_ups, const std::vector<Value>& values, Field field) {
  constexpr size_t kMaxSetUps = 1000;
  if (values.empty()) return;
  if (const size_t count = set_ups.size() * values.size(); count > kMaxSetUps) {
    fail("expected a sweep of at most {} set-ups, got {} or more", kMaxSetUps, count);
  }
  std::vector<LoadOptions> varied;
  for (const LoadOptions& set_up : set_ups) {
    for (const Value& value : values) varied.emplace_back(set_up).*field = value;
  }
  set_ups = std::move(varied);
}

}  // namespace

std::vector<LoadOptions> Sweep::set_ups(const LoadOptions& base) const {
  std::vector<LoadOptions> all{base};
  vary(all, precisions, &LoadOptions::precision);
  vary(all, threads, &LoadOptions::threads);
  vary(all, batches, &LoadOptions::batch);
  return all;
}

void add_model(Command& command, ModelArguments& model, Sweep* sweep) {
  Option& file = command.option("MODEL", model.name, "",
                                "An .onnx, .prototxt, .pb or .pbtxt file, or zoo:NAME");
  file.required = true;
  file.hints = zoo::names();
  add_load_options(command, model.options, sweep);
}

void add_load_options(Command& command, LoadOptions& options, Sweep* sweep) {
  const auto set_shape = [&options](const std::string& text) {
    with_context(text, [&] { add_shape(options.shapes, text); });
  };
  const auto sweepable = [&](const std::string& name, auto& one, auto several,
                             const std::string& value, const std::string& help) -> Option& {
    return sweep ? command.option(name, sweep->*several, value + ",...", help)
                 : command.option(name, one, value, help);
  };
  const std::string group = std::exchange(command.group, "Model");
  command.option("--weights", options.weights, "FILE", "A .caffemodel (default: the model's name)");
  sweepable("--batch", options.batch, &Sweep::batches, "N", "The batch size");
  command.option("--shape", set_shape, "NAME=DIMS", "An input's shape, as in data=1x3x224x224")
      .repeats = true;
  command.option("--inputs", options.inputs, "NAME,...", "Start the network at these tensors");
  command.option("--outputs", options.outputs, "NAME,...", "End the network at these tensors");
  command.option("--device", options.device, "NAME", "See `lamina devices` (default: cpu)")
      .choices = {"cpu", "cuda", "opencl", "reference"};
  sweepable("--precision", options.precision, &Sweep::precisions, "NAME",
            "The number format (default: f32)")
      .choices = {"f32", "tf32", "bf16", "f16", "int8"};
  sweepable("--threads", options.threads, &Sweep::threads, "N", "Default: every core this may use");
  command
      .option("--algorithms", options.algorithms, "NAME", "`direct` allows only plain convolutions")
      .choices = {"auto", "direct"};
  command.group = group;
}

void add_decoding(Command& command, std::string& decoding) {
  command.option("--decode", decoding, "KIND", "What the outputs hold (default: auto)")
      .choices.assign(kDecodingNames.begin(), kDecodingNames.end());
}

void add_preprocessing(Command& command, PreprocessOptions& options) {
  const std::string group = std::exchange(command.group, "Pictures");
  command.option("--preprocess", options.preset, "PRESET", "Default: what the model's files say")
      .choices = {"imagenet", "inception", "caffe", "unit", "raw"};
  command.option("--resize", options.resize, "SIZE", "The shorter side, HEIGHTxWIDTH, or none");
  command.option("--crop", options.crop, "SIZE", "The centre's side, HEIGHTxWIDTH, or none");
  command.option("--interpolation", options.interpolation, "NAME", "For resizing")
      .choices.assign(kInterpolationNames.begin(), kInterpolationNames.end());
  command.option("--channels", options.channel_order, "ORDER", "What the model takes").choices = {
      "rgb", "bgr"};
  command.option("--scale", options.scale, "X",
                 "Pixels in 0..255 become (pixel * scale - mean) / std");
  command.option("--mean", options.mean, "X,...", "One value, or one for each channel");
  command.option("--std", options.deviation, "X,...", "Likewise");
  command.group = group;
}

}  // namespace lamina::cli
