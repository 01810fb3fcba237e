#include "cli/completion.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/console.h"

namespace lamina::cli {
namespace {

constexpr std::string_view kBash = R"sh(_lamina() {
  local line=${COMP_LINE:0:COMP_POINT} words reply candidate
  read -a words <<<"$line"
  [[ $line == *[^\\][[:space:]] ]] && words+=("")
  mapfile -t reply < <("$1" --complete "${words[@]:1}")
  # Bash replaces only what follows the last ":" or "=", which is $2.
  local kept=${words[-1]%"$2"}
  COMPREPLY=()
  for candidate in "${reply[@]:1}"; do
    candidate=${candidate%%$'\t'*}
    COMPREPLY+=("${candidate#"$kept"}")
  done
  case ${reply[0]} in
    files) compopt -o filenames && mapfile -t -O ${#COMPREPLY[@]} COMPREPLY < <(compgen -f -- "$2") ;;
    folders) compopt -o dirnames ;;
  esac
}
complete -F _lamina lamina
)sh";

constexpr std::string_view kZsh = R"sh(#compdef lamina
_lamina() {
  local -a reply=("${(@f)$(lamina --complete "${(@Q)words[2,CURRENT]}")}")
  local -a candidates=(${${reply[2,-1]//:/\\:}/$'\t'/:})
  _describe lamina candidates
  compset -P '*='
  case $reply[1] in
    files) _files ;;
    folders) _files -/ ;;
  esac
  (( compstate[nmatches] > 0 ))
}
if [[ $funcstack[1] == _lamina ]]; then _lamina; else compdef _lamina lamina; fi
)sh";

constexpr std::string_view kFish = R"sh(function __lamina_complete
    set -l word (commandline -ct)
    set -l reply (lamina --complete (commandline -opc)[2..] "$word")
    string join \n -- $reply[2..]
    set -l kept (string match -r -- '.*=' "$word")
    set -l path (string replace -r -- '.*=' '' "$word")
    switch $reply[1]
        case files
            string join \n -- "$kept"(__fish_complete_path "$path")
        case folders
            string join \n -- "$kept"(__fish_complete_directories "$path")
    end
end
complete -c lamina -f -a '(__lamina_complete)'
)sh";

struct Arguments {
  std::string shell;
};

void print_script(const Arguments& arguments) {
  print(arguments.shell == "bash" ? kBash : arguments.shell == "zsh" ? kZsh : kFish);
}

std::string line_if_it_fits(std::string_view word, const std::string& candidate,
                            std::string_view description) {
  return candidate.starts_with(word) ? fmt::format("{}\t{}\n", candidate, description) : "";
}

const Option* find_option(const Command& command, const std::string& name) {
  for (const Option& option : command.options) {
    const std::vector<std::string> names = option.spellings();
    if (std::ranges::find(names, name) != names.end()) return &option;
  }
  return nullptr;
}

// The option whose value comes after `words`, if any does.
const Option* awaited_option(const Command& command, std::span<const std::string> words) {
  const Option* named = nullptr;
  size_t place = 0;
  for (const std::string& word : words) {
    if (named == nullptr && !word.starts_with('-')) ++place;
    named = find_option(command, word);
    if (named != nullptr && named->is_flag) named = nullptr;
  }
  if (named != nullptr) return named;
  for (const Option& option : command.options) {
    if (option.is_positional() && (option.repeats || place-- == 0)) return &option;
  }
  return nullptr;
}

std::string_view paths_taken_by(const Option& option) {
  const auto takes = [&](std::string_view kind) {
    return option.value.find(kind) != std::string::npos;
  };
  if (!option.choices.empty()) return "none";
  if (option.is_positional() || takes("FILE") || takes("MODEL") || takes("PREFIX")) return "files";
  return takes("DIR") ? "folders" : "none";
}

// The value starts at `start` of `word`.
std::string complete_value(const Option* option, const std::string& word, size_t start) {
  if (option == nullptr) return "none\n";
  if (option->is_list()) start = std::max(start, word.rfind(',') + 1);
  std::string lines;
  for (const std::string& value : option->choices.empty() ? option->hints : option->choices) {
    lines += line_if_it_fits(word, word.substr(0, start) + value, "");
  }
  const bool is_built_in = !lines.empty() && word.find(':') != std::string::npos;
  return fmt::format("{}\n{}", is_built_in ? "none" : paths_taken_by(*option), lines);
}

std::string complete_argument(const Command& command, std::span<const std::string> before,
                              const std::string& word) {
  if (!word.starts_with('-')) return complete_value(awaited_option(command, before), word, 0);
  if (const size_t equals = word.find('='); equals != std::string::npos) {
    return complete_value(find_option(command, word.substr(0, equals)), word, equals + 1);
  }
  std::string reply = "none\n" + line_if_it_fits(word, "--help", "Print help");
  for (const Option& option : command.options) {
    for (const std::string& name : option.spellings()) {
      reply += line_if_it_fits(word, name, option.help);
    }
  }
  return reply;
}

}  // namespace

std::string complete(const std::vector<Command>& commands, std::span<const std::string> words) {
  std::string reply = "none\n";
  for (const Command& command : commands) {
    if (words.size() == 1) reply += line_if_it_fits(words[0], command.name, command.summary);
    if (words.size() > 1 && words[0] == command.name) {
      return complete_argument(command, words.subspan(1, words.size() - 2), words.back());
    }
  }
  if (words.size() == 1 && words[0].starts_with('-')) {
    reply += line_if_it_fits(words[0], "--help", "Print help");
    reply += line_if_it_fits(words[0], "--version", "Print the version");
  }
  return reply;
}

Command completion_command() {
  Command command{"completion", "A script with which a shell completes these commands",
                  "  source <(lamina completion bash)\n"
                  "  lamina completion fish > ~/.config/fish/completions/lamina.fish"};
  Option& shell = command.option("SHELL", command.runs(print_script).shell, "", "The shell");
  shell.choices = {"bash", "zsh", "fish"};
  shell.required = true;
  return command;
}

}  // namespace lamina::cli
