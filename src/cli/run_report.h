#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "image/output_summary.h"

namespace lamina::cli {

// Prints the results of `lamina run`: text as they come, or one JSON document at the end.
class RunReport {
 public:
  explicit RunReport(bool as_json) : as_json_(as_json) {}

  void set_preprocessing(const std::string& description);

  // `picture` is empty for a run on tensors.
  void add(const std::filesystem::path& picture, const std::vector<OutputSummary>& outputs);
  void add_failure(const std::filesystem::path& picture, const std::string& error);
  void finish() const;

 private:
  bool as_json_;
  std::string preprocessing_;
  std::vector<std::string> results_;  // as JSON
};

}  // namespace lamina::cli
