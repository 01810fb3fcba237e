#pragma once

#include <cstdint>
#include <memory>
#include <span>

namespace lamina::train {

// The processes that train together. All of them must make the same calls in the same order, each
// from one thread at a time.
class Group {
 public:
  virtual ~Group() = default;

  virtual int rank() const { return 0; }
  virtual int size() const { return 1; }

  // Replaces each value by its sum over the processes.
  virtual void sum(std::span<float> /*values*/) {}
  virtual void sum(std::span<double> /*values*/) {}

  // Says that all went well. A process that ends without it makes the launcher stop the others.
  virtual void leave() {}
};

// Those that mpirun started, or else this one alone.
std::shared_ptr<Group> join_group();

}  // namespace lamina::train

// What the MPI module exports. It is built with the program that loads it.
extern "C" [[gnu::visibility("default")]] void lamina_join_group(
    std::shared_ptr<lamina::train::Group>& group);
