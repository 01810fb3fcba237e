#pragma once

#include <concepts>
#include <filesystem>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

// A command describes its arguments as data, so that only parser.cpp compiles the parser.
namespace lamina::cli {

inline constexpr const char* kSummary =
    "Runs convolutional networks fast, and shows what each layer costs";

enum class Status { done = 0, failed_comparison = 1, refused = 2 };

// These throw unless all of `text` is a decimal number in range.
int64_t parse_integer(std::string_view text, int64_t least, int64_t most);
double parse_real(std::string_view text);

// How an argument's text is stored in a variable of each type.
template <class T>
  requires std::same_as<T, std::string> || std::same_as<T, std::filesystem::path>
void store(const std::string& text, T& target) {
  target = text;
}

// A count, from 1. For another range, pass Command::option a function that calls parse_integer.
template <std::integral T>
void store(const std::string& text, T& target) {
  target = static_cast<T>(parse_integer(text, 1, std::numeric_limits<int32_t>::max()));
}

template <std::floating_point T>
void store(const std::string& text, T& target) {
  target = static_cast<T>(parse_real(text));
}

template <class T>
void store(const std::string& text, std::optional<T>& target) {
  store(text, target.emplace());
}

template <class T>
void store(const std::string& text, std::vector<T>& target) {
  store(text, target.emplace_back());
}

struct Option {
  std::string names;  // "-o,--output", or "MODEL" for an argument known by its place
  std::string value;  // what help calls the value, as in "FILE"
  std::string help;
  std::string group;
  std::function<void(const std::string&)> take;  // is called for each value
  bool is_flag = false;
  bool repeats = false;  // also splits at commas, if `value` ends in ",..."
  bool required = false;
  std::vector<std::string> choices;
  bool may_lack_value = false;     // which is then empty
  std::vector<std::string> hints;  // values for a shell to offer, where others are taken too

  bool is_positional() const { return !names.starts_with('-'); }
  bool is_list() const { return value.ends_with(",..."); }
  std::vector<std::string> spellings() const;  // "-o" and "--output"; none if it is positional
  std::string full_help() const;               // with the choices
};

struct Command {
  std::string name;
  std::string summary;
  std::string examples;
  std::vector<Option> options;
  std::function<Status()> action;
  std::string group = "Options";  // the heading in help of the options that are added next

  // `target` is a variable that `store` takes, or a function of the text.
  template <class Target>
  Option& option(const std::string& names, Target&& target, const std::string& value,
                 const std::string& help) {
    Option& added = options.emplace_back(Option{names, value, help, group});
    if constexpr (std::invocable<Target, const std::string&>) {
      added.take = std::forward<Target>(target);
    } else {
      added.take = [&target](const std::string& text) { store(text, target); };
      added.repeats = requires { target.emplace_back(); };
    }
    return added;
  }

  // Giving the flag sets `target` to `value`.
  void flag(const std::string& names, bool& target, const std::string& help, bool value = true);

  // Calls `run` once the arguments are parsed, and returns the variable to parse them into.
  // `run` prints its result, throws if it refuses, and may return a Status.
  template <class Result, class Arguments>
  Arguments& runs(Result (*run)(const Arguments&)) {
    const auto arguments = std::make_shared<Arguments>();
    action = [arguments, run] {
      if constexpr (std::is_void_v<Result>) {
        run(*arguments);
        return Status::done;
      } else {
        return run(*arguments);
      }
    };
    if constexpr (requires { arguments->json; }) flag("--json", arguments->json, "Print JSON");
    return *arguments;
  }
};

// Parses the command line, and runs the command that it names or prints help.
Status dispatch(const std::vector<Command>& commands, int argc, const char* const* argv);

}  // namespace lamina::cli
