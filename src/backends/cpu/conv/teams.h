#pragma once

#include "backends/cpu/conv/choice.h"

namespace lamina::cpu {

struct Team {
  size_t problem;
  ConvChoice choice;
};

// Splits the threads between the first problem and some of the others, where the cost model expects
// that to beat running them in turn on all threads. Otherwise the first has them all.
std::vector<Team> choose_teams(std::span<const ConvProblem> problems, const Machine& machine,
                               bool direct_only);

}  // namespace lamina::cpu
