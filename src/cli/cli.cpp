#include "cli/cli.h"

#include <CLI/CLI.hpp>
#include <charconv>
#include <new>

#include "cli/commands.h"
#include "cli/console.h"
#include "core/error.h"

namespace lamina::cli {
namespace {

constexpr int kRefused = 2;

// Decimal only: CLI11's own conversion would read "010" as eight.
int64_t parse_count(std::string_view text, int64_t limit) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size() || value < 1 || value > limit) {
    fail("expected a whole number from 1 to {}, got '{}'", limit, text);
  }
  return value;
}

template <class Target>
CLI::Option* add_count(CLI::App& command, const std::string& name, Target& target,
                       const std::string& help) {
  const auto store = [name, &target](const std::string& text) {
    target = with_context(name, [&] { return static_cast<int>(parse_count(text, INT32_MAX)); });
  };
  return command.add_option_function<std::string>(name, store, help)->type_name("N");
}

void add_shape(std::map<std::string, Shape>& shapes, const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos || equals == 0) fail("expected NAME=1x3x224x224");
  Shape shape;
  for (size_t end = equals; end != std::string::npos;) {
    const size_t start = end + 1;
    end = text.find('x', start);
    shape.push_back(parse_count(text.substr(start, end - start), INT32_MAX));
  }
  if (!shapes.emplace(text.substr(0, equals), shape).second) fail("this input has a shape already");
}

CLI::Option* in_group(CLI::Option* option, const std::string& group, const std::string& value) {
  // One value each time, so that a list does not swallow the arguments after it.
  return option->group(group)->type_name(value)->allow_extra_args(false);
}

void add_model(CLI::App& command, ModelArguments& model) {
  LoadOptions& options = model.options;
  command.add_option("MODEL", model.name, "An .onnx or .prototxt file, or zoo:NAME")
      ->type_name("")
      ->required();
  const auto in_model = [](CLI::Option* option, const std::string& value) {
    return in_group(option, "Model", value);
  };
  const auto add = [&](const std::string& name, auto& target, const std::string& value,
                       const std::string& help) {
    return in_model(command.add_option(name, target, help), value);
  };
  const auto set_weights = [&options](const std::string& path) { options.weights = path; };
  const auto set_shapes = [&options](const std::vector<std::string>& shapes) {
    for (const std::string& text : shapes) {
      with_context("--shape " + text, [&] { add_shape(options.shapes, text); });
    }
  };
  in_model(command.add_option_function<std::string>("--weights", set_weights,
                                                    "A .caffemodel (default: the model's name)"),
           "FILE");
  in_model(add_count(command, "--batch", options.batch, "The batch size"), "N");
  in_model(command.add_option_function<std::vector<std::string>>(
               "--shape", set_shapes, "An input's shape, as in data=1x3x224x224"),
           "NAME=DIMS");
  add("--inputs", options.inputs, "NAME,...", "Start the network at these tensors")->delimiter(',');
  add("--outputs", options.outputs, "NAME,...", "End the network at these tensors")->delimiter(',');
  add("--device", options.device, "NAME", "One of `lamina devices` (default: cpu)");
  add("--precision", options.precision, "NAME", "The number format (default: f32)");
  in_model(add_count(command, "--threads", options.threads, "Default: every core this may use"),
           "N");
  add("--algorithms", options.algorithms, "NAME", "auto, or direct for plain convolutions only");
}

void add_preprocessing(CLI::App& command, PreprocessOptions& options) {
  const auto add = [&](const std::string& name, auto& target, const std::string& value,
                       const std::string& help) {
    return in_group(command.add_option(name, target, help), "Pictures", value);
  };
  add("--preprocess", options.preset, "PRESET",
      "imagenet, inception, caffe, unit or raw (default: the model's files)");
  add("--resize", options.resize, "SIZE", "The shorter side, HEIGHTxWIDTH, or none");
  add("--crop", options.crop, "SIZE", "The centre's side, HEIGHTxWIDTH, or none");
  add("--interpolation", options.interpolation, "NAME", "bilinear or bicubic");
  add("--channels", options.channel_order, "ORDER", "rgb or bgr");
  add("--scale", options.scale, "X", "Pixels in 0..255 become (pixel * scale - mean) / std");
  add("--mean", options.mean, "X,...", "One value, or one for each channel")->delimiter(',');
  add("--std", options.deviation, "X,...", "Likewise")->delimiter(',');
}

// Adds a command that calls `action` once all of its arguments are parsed.
template <class Arguments>
std::pair<CLI::App&, Arguments&> add_command(CLI::App& app, const std::string& name,
                                             const std::string& summary,
                                             const std::string& examples,
                                             void (*action)(const Arguments&)) {
  auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand(name, summary);
  command.footer("Examples:\n" + examples);
  command.callback([arguments, action] { action(*arguments); });
  command.add_flag("--json", arguments->json, "Print JSON");
  return {command, *arguments};
}

void add_profile(CLI::App& app) {
  auto [command, arguments] = add_command(app, "profile", "Time and memory of every layer",
                                          "  lamina profile zoo:googlenet\n"
                                          "  lamina profile model.onnx --batch 8 -o profile.json",
                                          profile_command);
  add_model(command, arguments.model);
  add_preprocessing(command, arguments.preprocess);
  command.add_option("INPUT", arguments.inputs, "Pictures or NAME=FILE.npy (default: seeded)")
      ->type_name("");
  command.add_flag_callback(
      "--no-fuse", [&fuse = arguments.profile.fuse] { fuse = false; },
      "One row for each source layer");
  add_count(command, "--runs", arguments.profile.runs, "Default: until the median is steady");
  command.add_option("--sort", arguments.report.sort, "The order of rows (default: time)")
      ->type_name("KEY")
      ->check(CLI::IsMember(sort_keys()));
  command.add_flag("--all", arguments.report.all_rows, "Show every row");
  command.add_flag("--wide", arguments.wide, "Show every column, and whole names");
  command.add_flag("--memory", arguments.report.memory, "Show the memory columns");
  command.add_option("-o,--output", arguments.files, "Also save as .json or .csv")
      ->type_name("FILE")
      ->allow_extra_args(false);
}

void add_run(CLI::App& app) {
  auto [command, arguments] =
      add_command(app, "run", "Top classes of pictures, or outputs of tensors",
                  "  lamina run model.onnx cat.jpg --preprocess imagenet --labels labels.txt\n"
                  "  lamina run deploy.prototxt data=input.npy --save results",
                  run_command);
  add_model(command, arguments.model);
  add_preprocessing(command, arguments.preprocess);
  command.add_option("INPUT", arguments.inputs, "Pictures, or NAME=FILE.npy")
      ->type_name("")
      ->required();
  add_count(command, "--top", arguments.top, "How many classes to show (default: 5)");
  command.add_option("--labels", arguments.labels, "Class names, one a line")->type_name("FILE");
  command.add_option("--save", arguments.save, "Write each output as .npy")->type_name("DIR");
}

void add_inspect(CLI::App& app) {
  auto [command, arguments] =
      add_command(app, "inspect", "Layers, shapes, parameters, FLOPs and memory, without running",
                  "  lamina inspect zoo:resnet50\n"
                  "  lamina inspect deploy.prototxt --batch 4 --tensors",
                  inspect_command);
  add_model(command, arguments.model);
  command.add_flag("--wide", arguments.wide, "Show every column, and whole names");
  command.add_flag("--tensors", arguments.tensors, "Show what each layer reads and writes");
}

void dispatch(int argc, const char* const* argv) {
  CLI::App app("Runs convolutional networks fast, and shows what each layer costs.", "lamina");
  app.set_version_flag("--version", "lamina " LAMINA_VERSION);
  app.footer("Example:\n  lamina profile zoo:googlenet");
  app.require_subcommand(0, 1);
  add_profile(app);
  add_run(app);
  add_inspect(app);
  add_command(app, "devices", "What this machine can run on", "  lamina devices --json",
              devices_command);
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForVersion& version) {
    return print(fmt::format("{}\n", version.what()));
  } catch (const CLI::Success&) {
    return print(app.help());
  } catch (const CLI::ParseError& error) {
    const auto commands = app.get_subcommands();
    fail("{} (see `lamina {}--help`)", error.what(),
         commands.empty() ? "" : commands.front()->get_name() + " ");
  }
  if (app.get_subcommands().empty()) {
    fail("expected a command, as in `lamina profile zoo:googlenet` (see `lamina --help`)");
  }
}

}  // namespace

int main(int argc, const char* const* argv) {
  try {
    dispatch(argc, argv);
    return 0;
  } catch (const std::bad_alloc&) {
    warn("out of memory");
  } catch (const std::exception& error) {
    warn(error.what());
  }
  return kRefused;
}

}  // namespace lamina::cli
