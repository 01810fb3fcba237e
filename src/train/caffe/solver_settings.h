#pragma once

#include "train/solver.h"

namespace lamina::train {

// What a solver's file says of how to train. The networks that it names need not exist.
Solver read_solver_settings(const std::filesystem::path& path);

}  // namespace lamina::train
