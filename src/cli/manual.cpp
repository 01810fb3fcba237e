#include <fmt/ranges.h>

#include "cli/command.h"
#include "cli/console.h"

namespace lamina::cli {
namespace {

constexpr std::string_view kClosing = R"(.SH EXIT STATUS
0 if it is done, 1 for a failed comparison, and 2 for anything refused.
Results go to standard output, and progress and warnings to standard error.
.SH ENVIRONMENT
.TP
.B LAMINA_ISA
A lesser instruction set to use: avx2, sse4 or baseline.
.TP
.B LAMINA_OPENCL_DEVICE
A part of the name of the OpenCL device to use.
.TP
.B LAMINA_TOKEN
The default of \-\-token.
.TP
.B COLUMNS
The width of tables.
.TP
.B NO_COLOR
Turns colour off.
)";

// Text as roff shows it unchanged, so that it can be pasted into a shell.
std::string escaped(std::string_view text) {
  std::string roff;
  for (const char c : text) {
    roff += c == '-'    ? "\\-"
            : c == '\\' ? "\\e"
            : c == '\'' ? "\\(aq"
            : c == '`'  ? "\\(ga"
            : c == '~'  ? "\\(ti"
                        : std::string(1, c);
  }
  return text.starts_with('.') ? "\\&" + roff : roff;
}

std::string usage(const Command& command) {
  std::string line = "lamina " + command.name;
  bool has_more = false;
  for (const Option& option : command.options) {
    const char* more = option.repeats ? "..." : "";
    if (option.is_positional()) {
      line += option.required ? " " + option.names + more : " [" + option.names + more + "]";
    } else if (option.required) {
      line += " " + option.spellings().front() + " " + option.value;
    } else {
      has_more = true;
    }
  }
  return has_more ? line + " [OPTIONS]" : line;
}

std::string entry(const Option& option) {
  const std::string names =
      option.is_positional() ? option.names : fmt::to_string(fmt::join(option.spellings(), ", "));
  const std::string value = option.value.empty() ? "" : " \\fI" + escaped(option.value) + "\\fR";
  return fmt::format(".TP\n\\fB{}\\fR{}\n{}\n", escaped(names), value, escaped(option.full_help()));
}

std::string section(const Command& command) {
  std::string roff = fmt::format(".SS {}\n{}.\n.PP\n.nf\n{}\n.fi\n", escaped(usage(command)),
                                 escaped(command.summary), escaped(command.examples));
  for (const bool positional : {true, false}) {
    for (const Option& option : command.options) {
      if (option.is_positional() == positional) roff += entry(option);
    }
  }
  return roff;
}

std::string manual(const std::vector<Command>& commands) {
  std::string roff = ".TH LAMINA 1 \"\" \"lamina " LAMINA_VERSION "\"\n";
  roff += fmt::format(".SH NAME\nlamina \\- {}\n.SH SYNOPSIS\n.nf\n", kSummary);
  for (const Command& command : commands) roff += escaped(usage(command)) + '\n';
  roff += ".fi\n.SH COMMANDS\n";
  for (const Command& command : commands) roff += section(command);
  return roff.append(kClosing);
}

}  // namespace

Command manual_command(const std::vector<Command>& commands) {
  Command command{"manual", "The man page", "  lamina manual | man -l -"};
  command.action = [&commands] {
    print(manual(commands));
    return Status::done;
  };
  return command;
}

}  // namespace lamina::cli
