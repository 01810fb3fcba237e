#pragma once

#include "profile/record.h"

namespace lamina {

// Something that the figures say about where time or memory goes.
struct Finding {
  std::string kind;  // "headroom", "memory-bound", "movement", "concentration" or "peak-memory"
  std::string text;  // whole sentences
  std::vector<int64_t> rows;      // the `index` of each row concerned, the weightiest first
  std::optional<double> gain_ms;  // the most that a remedy could save
};

// A few at most, the largest gain first. A record's JSON has them as "findings".
std::vector<Finding> findings(const Profile& profile);

}  // namespace lamina
