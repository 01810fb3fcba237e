#pragma once

#include <string>

#include "profile/page.h"
#include "profile/record.h"

namespace lamina {

struct ReportOptions {
  std::string sort = "time";  // one of sort_keys()
  bool all_rows = false;      // otherwise the first rows, and one line for the rest
  bool memory = false;        // the memory columns, in place of those for speed
};

std::vector<std::string> sort_keys();

// The profile as people read it.
Page report(const Profile& profile, const ReportOptions& options = {});

// One line for each result.
Table overview(std::span<const Profile> results);

std::string to_text(const Profile& profile, const ReportOptions& options = {},
                    const Terminal& terminal = {});

}  // namespace lamina
