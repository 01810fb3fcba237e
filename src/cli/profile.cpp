#include "cli/commands.h"
#include "cli/console.h"
#include "image/inputs.h"
#include "profile/export.h"

namespace lamina::cli {

void profile_command(const ProfileArguments& arguments) {
  for (const auto& file : arguments.files) check_destination(file);
  const Session session(arguments.model.name, arguments.model.options);
  const Profile result = profile(
      session, load_inputs(session, arguments.inputs, arguments.preprocess), arguments.profile);
  for (const auto& file : arguments.files) save(result, file);
  if (arguments.json) return print(to_json(result));
  Page page = report(result, arguments.report);
  page.emplace_back(Facts{{"See also", "--all, --wide, --memory, --sort, --no-fuse", Tone::faint}});
  print(to_text(page, output_terminal(arguments.wide)));
}

}  // namespace lamina::cli
