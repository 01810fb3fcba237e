#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

#include "cli/command.h"
#include "cli/console.h"
#include "core/error.h"
#include "core/suggest.h"

namespace lamina::cli {
namespace {

void check_choice(const std::string& text, const std::vector<std::string>& choices) {
  if (choices.empty() || std::ranges::find(choices, text) != choices.end()) return;
  fail("expected one of {}, got '{}'{}", fmt::join(choices, ", "), text,
       did_you_mean(text, choices));
}

CLI::Option* add_kind_of(const Option& option, CLI::App& app) {
  const auto take = [&option](const std::string& text) {
    with_context(option.names, [&] {
      check_choice(text, option.choices);
      option.take(text);
    });
  };
  if (option.is_flag) return app.add_flag_callback(option.names, [take] { take(""); });
  if (!option.repeats) return app.add_option_function<std::string>(option.names, take);
  const auto take_all = [take](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) take(text);
  };
  CLI::Option* list = app.add_option_function<std::vector<std::string>>(option.names, take_all);
  // One value each time, so that a list does not swallow the arguments after it.
  if (list->nonpositional()) list->allow_extra_args(false);
  return option.is_list() ? list->delimiter(',') : list;
}

void add_command(const Command& command, CLI::App& program, Status& status) {
  CLI::App& app = *program.add_subcommand(command.name, command.summary);
  app.footer("Examples:\n" + command.examples);
  app.callback([&] { status = command.action(); });
  for (const Option& option : command.options) {
    CLI::Option* added = add_kind_of(option, app);
    added->description(option.full_help());
    added->type_name(option.value)->group(option.group)->required(option.required);
    if (option.may_lack_value) added->expected(0, 1);
  }
}

std::string first_examples(const std::vector<Command>& commands) {
  std::string text = "Examples:";
  for (const Command& command : commands) {
    text += '\n' + command.examples.substr(0, command.examples.find('\n'));
  }
  return text + "\n\n`lamina COMMAND --help` has the options, and more examples.";
}

// A mistyped name comes first, since it may be why the parser misses something else.
[[noreturn]] void refuse(const CLI::App& program, const CLI::ParseError& error) {
  const bool has_command = !program.get_subcommands().empty() && program.remaining().empty();
  const CLI::App& app = has_command ? *program.get_subcommands().front() : program;
  const std::string see =
      fmt::format("(see `lamina {}--help`)", has_command ? app.get_name() + " " : "");
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands(nullptr)) names.push_back(command->get_name());
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
  }
  for (const std::string& word : app.remaining()) {
    const bool is_option = word.starts_with('-');
    if (word == "--" || (has_command && !is_option)) break;
    const std::string name = word.substr(0, word.find('='));
    fail("there is no {} '{}' {}{}", is_option ? "option" : "command", name, see,
         did_you_mean(name, names));
  }
  fail("{} {}", error.what(), see);
}

}  // namespace

Status dispatch(const std::vector<Command>& commands, int argc, const char* const* argv) {
  CLI::App app(kSummary, "lamina");
  app.set_version_flag("--version", "lamina " LAMINA_VERSION);
  app.footer(first_examples(commands));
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
    refuse(app, error);
  }
  return status;
}

}  // namespace lamina::cli
