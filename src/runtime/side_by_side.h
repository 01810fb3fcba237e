#pragma once

#include "passes/layout/program.h"

namespace lamina {

// Moves steps of independent branches together where the back end can run them side by side.
// Returns a Step for each of the program's, in which only those have a kernel yet.
std::vector<Step> put_side_by_side(Program& program, Backend& backend);

}  // namespace lamina
