#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "train/data/feed.h"

namespace lamina::train {

struct Batch {
  Tensor pictures;
  Tensor labels;  // float32, as in Caffe
};

// Decodes a feed's batches on threads of its own, ahead of the compute.
class Loader {
 public:
  // It gives the batches numbered `first`, `first + stride` and so on. The feed must outlive it.
  Loader(const Feed& feed, uint64_t seed, int64_t first, int64_t stride, int threads);
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader();

  // The batch's elements stay as they are until the next call.
  Batch next();

 private:
  static constexpr int64_t kSlots = 3;
  struct Slot {
    Batch batch;
    int64_t loaded = 0;
    std::exception_ptr failure;
  };

  void work();
  int64_t index_at(int64_t position);
  void stop();

  const Feed& feed_;
  uint64_t seed_;
  int64_t first_;
  int64_t stride_;

  std::mutex mutex_;
  std::condition_variable room_;
  std::condition_variable ready_;
  std::array<Slot, kSlots> slots_;
  int64_t begun_ = 0;     // pictures that workers have taken on
  int64_t given_ = 0;     // batches that `next` has returned
  int64_t released_ = 0;  // those of them that the caller is done with
  int64_t epoch_ = -1;
  std::vector<int64_t> order_;  // of that epoch
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace lamina::train
