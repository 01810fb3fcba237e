#include "cli/console.h"
#include "cli/model_options.h"
#include "core/error.h"
#include "optimizer/optimizer.h"

namespace lamina::cli {
namespace {

struct Arguments {
  ModelArguments model;
  optimizer::Options options;
};

void optimize_model(const Arguments& arguments) {
  const optimizer::Result result =
      optimizer::optimize_model(arguments.model.name, arguments.model.options, arguments.options);
  print(to_text(report(result, arguments.options), output_terminal()));
  for (const std::string& warning : result.warnings) warn(warning);
}

double parse_share(std::string_view text) {
  const bool is_percent = text.ends_with('%');
  const double share =
      is_percent ? parse_real(text.substr(0, text.size() - 1)) / 100 : parse_real(text);
  if (share > 0 && share < 1) return share;
  fail("it is {}, expected a share above 0 and below 1, such as 2% or 0.02", text);
}

}  // namespace

Command optimize_command() {
  using optimizer::Mode;
  Command command{"optimize", "Write a model as standard ONNX, and quantise it",
                  "  lamina optimize deploy.prototxt -o model.onnx\n"
                  "  lamina optimize model.onnx -o int8.onnx --quantize int8 --calibrate pictures"};
  Arguments& arguments = command.runs(optimize_model);
  optimizer::Options& options = arguments.options;
  add_model(command, arguments.model);
  add_preprocessing(command, options.preprocess);
  const auto set_mode = [&options](const std::string& text) {
    options.mode = text == "int8"      ? Mode::int8
                   : text == "weights" ? Mode::weights
                                       : Mode::weights_rounded;
  };
  const auto set_free = [&options](const std::string& text) {
    (text == "batch" ? options.free_batch : options.free_size) = true;
  };
  const auto set_error = [&options](const std::string& text) {
    options.max_error = parse_share(text);
  };
  command.option("-o,--output", options.output, "FILE", "The .onnx file to write").required = true;
  command.option("--quantize", set_mode, "MODE", "What to store in 8 bits").choices = {
      "weights-rounded", "weights", "int8"};
  command.option("--calibrate", options.calibration, "DIR", "Typical pictures, or .npy files");
  command.option("--max-error", set_error, "SHARE",
                 "Keep layers in float32 until outputs are within, say, 2%");
  Option& free =
      command.option("--free", set_free, "AXES,...", "Also leave these free in the file");
  free.choices = {"batch", "size"};
  free.repeats = true;
  command.option("--labels", options.labels, "FILE", "Class names to store, one a line");
  command.flag("--overwrite", options.overwrite, "Let the output replace the model");
  return command;
}

}  // namespace lamina::cli
