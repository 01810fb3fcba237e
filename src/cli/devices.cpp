#include "cli/command.h"
#include "cli/console.h"
#include "profile/export.h"
#include "profile/machine.h"

namespace lamina::cli {
namespace {

struct Arguments {
  bool json = false;
};

void print_devices(const Arguments& arguments) {
  const std::vector<DeviceInfo> devices = list_devices();
  print(arguments.json ? to_json(devices) : to_text(report(devices), output_terminal()));
}

}  // namespace

Command devices_command() {
  Command command{"devices", "What this machine can run on", "  lamina devices --json"};
  command.runs(print_devices);
  return command;
}

}  // namespace lamina::cli
