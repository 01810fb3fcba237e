#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "lamina/tensor.h"

namespace lamina {

struct CompiledModel;

// The plans used last, within a count and a size. The newest always stays, and a plan that is
// dropped lives on while anyone runs it. Safe to use from several threads.
class PlanCache {
 public:
  struct Key {
    std::vector<Shape> shapes;
    bool fuse = true;
    bool training = false;
    std::vector<std::string> differentiated;  // the outputs that pass a gradient back, in order

    bool operator==(const Key&) const = default;
  };
  using Pointer = std::shared_ptr<const CompiledModel>;

  PlanCache(size_t max_count, size_t max_bytes) : max_count_(max_count), max_bytes_(max_bytes) {}

  Pointer find(const Key& key);
  void insert(Key key, Pointer model, size_t bytes);
  void erase(const Pointer& model);

 private:
  struct Entry {
    Key key;
    Pointer model;
    size_t bytes;
  };

  size_t max_count_;
  size_t max_bytes_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // newest first
};

}  // namespace lamina
