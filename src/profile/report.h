#pragma once

#include <string>

#include "profile/record.h"

namespace lamina {

struct ReportOptions {
  int width = 100;  // in terminal columns
  bool colour = false;
  std::string sort = "time";  // one of sort_keys()
  bool all_rows = false;      // otherwise the first rows, and one line for the rest
  bool memory = false;        // the memory columns, in place of those for speed
};

std::vector<std::string> sort_keys();

// The profile as the terminal shows it.
std::string to_text(const Profile& profile, const ReportOptions& options = {});

}  // namespace lamina
