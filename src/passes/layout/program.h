#pragma once

#include "backends/backend.h"
#include "graph/graph.h"

namespace lamina {

using BufferId = int32_t;  // an index into Program::buffers

inline constexpr BufferId kNoBuffer = -1;

// Memory that is allocated and freed as one. Views and the parts of a concatenation share it.
struct Buffer {
  Location::Space space = Location::Space::arena;
  int32_t port = 0;
  size_t bytes = 0;
  int first_step = -1;  // the first and last steps that touch it; -1 if none does
  int last_step = -1;
};

struct Address {
  BufferId buffer = kNoBuffer;  // none for an absent or constant operand
  int64_t offset = 0;           // in bytes

  bool operator==(const Address&) const = default;
};

struct ProgramStep {
  Task task;
  std::vector<Address> inputs;
  std::vector<Address> outputs;
  std::vector<LayerId> layers;
};

// A graph as tasks on buffers, which have no place in an arena yet.
struct Program {
  std::vector<Buffer> buffers;
  std::vector<ProgramStep> steps;
};

// Gives every value a buffer, an offset and strides that meet the rules on Task. Ops that only move
// elements become views where they can, and Copy steps where they cannot.
Program lay_out(const Graph& graph);

void set_lifetimes(Program& program);

// Sets the buffers' lifetimes, and lets a step overwrite an input that dies there.
void reuse_in_place(Program& program);

// Stores the float32 buffers of the arena in a type of half the size.
void narrow_activations(Program& program, DType dtype);

}  // namespace lamina
