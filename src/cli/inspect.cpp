#include "cli/commands.h"
#include "cli/console.h"
#include "profile/export.h"

namespace lamina::cli {

void inspect_command(const InspectArguments& arguments) {
  const Inspection result = inspect(Session(arguments.model.name, arguments.model.options));
  print(arguments.json
            ? to_json(result)
            : to_text(report(result, arguments.tensors), output_terminal(arguments.wide)));
}

}  // namespace lamina::cli
