#include "cli/commands.h"
#include "cli/console.h"
#include "profile/export.h"
#include "profile/machine.h"

namespace lamina::cli {

void devices_command(const DevicesArguments& arguments) {
  const std::vector<DeviceInfo> devices = list_devices();
  print(arguments.json ? to_json(devices) : to_text(report(devices), output_terminal()));
}

}  // namespace lamina::cli
