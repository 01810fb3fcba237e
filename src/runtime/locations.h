#pragma once

#include "passes/layout/program.h"

namespace lamina {

// Plans the arena, and tells each step of the schedule where its operands and its scratch lie.
// `overlap` is that of the back end's Traits.
void assign_locations(const Program& program, int overlap, Schedule& schedule);

}  // namespace lamina
