#pragma once

#include <chrono>

#include "train/train.h"

namespace lamina::cli {

// Shows a run on standard error: as a bar on a terminal, and otherwise as lines.
class TrainReport {
 public:
  TrainReport();
  TrainReport(const TrainReport&) = delete;
  TrainReport& operator=(const TrainReport&) = delete;
  ~TrainReport();

  void add(const train::Progress& progress);

  // Prints the result to standard output.
  void finish(const train::Progress& result, bool json);

 private:
  bool is_bar_due();
  void draw_bar(double share, const std::string& text);
  void clear_bar();
  void write_line(const std::string& text);

  bool has_terminal_;
  bool has_bar_ = false;
  bool has_stepped_ = false;
  std::chrono::steady_clock::time_point drawn_;
  std::vector<std::pair<int64_t, double>> losses_;  // at the displayed iterations
};

}  // namespace lamina::cli
