#include "cli/train_report.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <utility>

#include "cli/console.h"
#include "profile/text.h"

namespace lamina::cli {
namespace {

using train::Progress;

std::string format_duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string describe_step(const Progress& now) {
  return fmt::format("{}/{}  loss {:#.4g}  {} pictures/s  {} left  rate {:.3g}", now.iteration,
                     now.iterations, now.loss.value_or(0), format_figure(now.pictures_per_second),
                     format_duration(now.seconds_left), now.rate);
}

std::string describe_test(const train::Measures& measures) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : measures)
    parts.push_back(fmt::format("{} {:#.4g}", name, value));
  return printable(join(parts));
}

void write(const std::string& text) { std::fputs(text.c_str(), stderr); }

}  // namespace

TrainReport::TrainReport() : has_terminal_(isatty(STDERR_FILENO) == 1) {}

TrainReport::~TrainReport() { clear_bar(); }

bool TrainReport::is_bar_due() {
  constexpr std::chrono::milliseconds kInterval(100);
  const auto now = std::chrono::steady_clock::now();
  if (!has_terminal_ || (has_bar_ && now - drawn_ < kInterval)) return false;
  drawn_ = now;
  return true;
}

void TrainReport::draw_bar(double share, const std::string& text) {
  constexpr int kCells = 16;
  winsize window{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  const std::string line =
      fmt::format("[{:<{}}] {}", std::string(std::lround(share * kCells), '#'), kCells, text);
  write(fmt::format("\r{}\x1b[K",
                    line.substr(0, window.ws_col > 0 ? window.ws_col - 1 : line.size())));
  has_bar_ = true;
}

void TrainReport::clear_bar() {
  if (std::exchange(has_bar_, false)) write("\r\x1b[K");
}

void TrainReport::write_line(const std::string& text) {
  clear_bar();
  write(printable(text) + '\n');
}

void TrainReport::add(const Progress& progress) {
  switch (progress.event) {
    case Progress::Event::note: return write_line(progress.note);
    case Progress::Event::checking:
      if (!is_bar_due()) return;
      return draw_bar(1.0 * progress.checked / progress.pictures,
                      fmt::format("checking {}", plural(progress.pictures, "picture")));
    case Progress::Event::stepped:
      if (!std::exchange(has_stepped_, true)) clear_bar();
      if (progress.is_displayed) losses_.emplace_back(progress.iteration, *progress.loss);
      if (progress.is_displayed && !has_terminal_)
        write_line("iteration " + describe_step(progress));
      if (is_bar_due())
        draw_bar(1.0 * progress.iteration / progress.iterations, describe_step(progress));
      return;
    case Progress::Event::tested:
      return write_line(
          fmt::format("test at {}: {}", progress.iteration, describe_test(progress.measures)));
    case Progress::Event::saved: return write_line("saved " + progress.snapshot.string());
  }
}

void TrainReport::finish(const Progress& result, bool json) {
  clear_bar();
  const bool is_stopped = result.iteration < result.iterations;
  if (json) {
    using Json = nlohmann::ordered_json;
    Json object{{"iteration", result.iteration},
                {"iterations", result.iterations},
                {"stopped", is_stopped},
                {"test", Json::object()},
                {"losses", losses_}};
    for (const auto& [name, value] : result.measures) object["test"][name] = value;
    if (result.loss) object["loss"] = *result.loss;
    if (result.loss) object["iteration_ms"] = result.iteration_ms;
    if (!result.snapshot.empty()) object["snapshot"] = result.snapshot.string();
    return print(object.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n');
  }
  print(is_stopped ? fmt::format("Stopped after {} of {} iterations; --resume continues\n",
                                 result.iteration, result.iterations)
                   : fmt::format("Trained for {}\n", plural(result.iteration, "iteration")));
  if (result.loss) print(fmt::format("loss      {:#.4g}\n", *result.loss));
  if (!result.measures.empty())
    print(fmt::format("test      {}\n", describe_test(result.measures)));
  if (!result.snapshot.empty())
    print(fmt::format("snapshot  {}\n", printable(result.snapshot.string())));
}

}  // namespace lamina::cli
