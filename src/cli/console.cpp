#include "cli/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "core/error.h"
#include "profile/text.h"

namespace lamina::cli {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

int output_width() {
  const std::string_view columns = environment("COLUMNS");
  int width = 0;
  std::from_chars(columns.data(), columns.data() + columns.size(), width);
  if (width > 0) return width;
  winsize window{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
  return window.ws_col > 0 ? window.ws_col : Terminal{}.width;
}

}  // namespace

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail("cannot write to standard output: {}", std::generic_category().message(errno));
  }
}

void warn(std::string_view message) {
  std::fputs(fmt::format("lamina: {}\n", printable(message)).c_str(), stderr);
}

Terminal output_terminal(bool unlimited_width) {
  return {.width = unlimited_width ? INT_MAX : output_width(),
          .colour = isatty(STDOUT_FILENO) == 1 && environment("NO_COLOR").empty() &&
                    environment("TERM") != "dumb"};
}

}  // namespace lamina::cli
