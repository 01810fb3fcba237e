#pragma once

#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace lamina {

// Calls `body` with each index below `count`, on this thread and at most `threads - 1` more.
// Throws what it throws.
template <class Body>
void in_parallel(size_t count, size_t threads, const Body& body) {
  static const size_t kCores = std::thread::hardware_concurrency();
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    try {
      for (size_t index = next++; index < count; index = next++) body(index);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min({count, threads, kCores})) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace lamina
