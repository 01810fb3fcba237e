#include <CLI/CLI.hpp>

#include "cli/command.h"
#include "cli/console.h"
#include "core/error.h"

namespace lamina::cli {
namespace {

CLI::Option* add_kind_of(const Option& option, CLI::App& app) {
  const auto take = [&option](const std::string& text) {
    with_context(option.names, [&] { option.take(text); });
  };
  if (option.is_flag) return app.add_flag_callback(option.names, [take] { take(""); }, option.help);
  if (!option.repeats) return app.add_option_function<std::string>(option.names, take, option.help);
  const auto take_all = [take](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) take(text);
  };
  CLI::Option* list =
      app.add_option_function<std::vector<std::string>>(option.names, take_all, option.help);
  // One value each time, so that a list does not swallow the arguments after it.
  if (list->nonpositional()) list->allow_extra_args(false);
  return option.value.ends_with(",...") ? list->delimiter(',') : list;
}

void add_command(const Command& command, CLI::App& program, Status& status) {
  CLI::App& app = *program.add_subcommand(command.name, command.summary);
  app.footer("Examples:\n" + command.examples);
  app.callback([&] { status = command.action(); });
  for (const Option& option : command.options) {
    CLI::Option* added = add_kind_of(option, app);
    added->type_name(option.value)->group(option.group)->required(option.required);
    if (option.may_lack_value) added->expected(0, 1);
    if (!option.choices.empty()) added->check(CLI::IsMember(option.choices));
  }
}

}  // namespace

Status dispatch(const std::vector<Command>& commands, int argc, const char* const* argv) {
  CLI::App app("Runs convolutional networks fast, and shows what each layer costs.", "lamina");
  app.set_version_flag("--version", "lamina " LAMINA_VERSION);
  app.footer("Example:\n  lamina profile zoo:googlenet");
  app.require_subcommand(0, 1);
  Status status = Status::done;
  for (const Command& command : commands) add_command(command, app, status);
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) {
      fail("expected a command, as in `lamina profile zoo:googlenet` (see `lamina --help`)");
    }
  } catch (const CLI::CallForVersion& version) {
    print(fmt::format("{}\n", version.what()));
  } catch (const CLI::Success&) {
    print(app.help());
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    fail("{} (see `lamina {}--help`)", error.what(),
         chosen.empty() ? "" : chosen.front()->get_name() + " ");
  }
  return status;
}

}  // namespace lamina::cli
