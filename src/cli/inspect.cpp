#include "cli/console.h"
#include "cli/model_options.h"
#include "profile/export.h"

namespace lamina::cli {
namespace {

struct Arguments {
  ModelArguments model;
  bool tensors = false;
  bool wide = false;
  bool json = false;
};

void inspect_model(const Arguments& arguments) {
  const Inspection result = inspect(Session(arguments.model.name, arguments.model.options));
  print(arguments.json
            ? to_json(result)
            : to_text(report(result, arguments.tensors), output_terminal(arguments.wide)));
}

}  // namespace

Command inspect_command() {
  Command command{"inspect", "Layers, shapes, parameters, FLOPs and memory, without running",
                  "  lamina inspect zoo:resnet50\n"
                  "  lamina inspect deploy.prototxt --batch 4 --tensors"};
  Arguments& arguments = command.runs(inspect_model);
  add_model(command, arguments.model);
  command.flag("--wide", arguments.wide, "Show every column, and whole names");
  command.flag("--tensors", arguments.tensors, "Show what each layer reads and writes");
  return command;
}

}  // namespace lamina::cli
