#include "train/data/loader.h"

#include <numeric>

#include "train/random.h"

namespace lamina::train {

Loader::Loader(const Feed& feed, uint64_t seed, int64_t first, int64_t stride, int threads)
    : feed_(feed), seed_(seed), first_(first), stride_(stride) {
  for (Slot& slot : slots_) {
    slot.batch = {Tensor::uninitialized({DType::f32, feed.batch_shape()}),
                  Tensor::uninitialized({DType::f32, {feed.batch}})};
  }
  try {
    for (int count = 0; count < threads; ++count) workers_.emplace_back([this] { work(); });
  } catch (...) {
    stop();
    throw;
  }
}

Loader::~Loader() { stop(); }

void Loader::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  room_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

Batch Loader::next() {
  std::unique_lock lock(mutex_);
  released_ = given_;
  room_.notify_all();
  Slot& slot = slots_[given_++ % kSlots];
  ready_.wait(lock, [&] { return slot.loaded == feed_.batch; });
  if (slot.failure) std::rethrow_exception(slot.failure);
  slot.loaded = 0;
  return slot.batch;
}

int64_t Loader::index_at(int64_t position) {
  const int64_t size = feed_.dataset->size();
  if (!feed_.shuffle) return position % size;
  if (position / size != epoch_) {
    epoch_ = position / size;
    order_.resize(size);
    std::iota(order_.begin(), order_.end(), 0);
    Random(seed_, Purpose::order, epoch_).shuffle(order_);
  }
  return order_[position % size];
}

void Loader::work() {
  const int64_t batch = feed_.batch;
  std::unique_lock lock(mutex_);
  while (true) {
    room_.wait(lock, [&] { return stopping_ || begun_ / batch < released_ + kSlots; });
    if (stopping_) return;
    const int64_t number = begun_ / batch;
    const int64_t row = begun_++ % batch;
    const int64_t position = (first_ + number * stride_) * batch + row;
    Slot& slot = slots_[number % kSlots];
    std::exception_ptr failure;
    try {
      const int64_t index = index_at(position);
      lock.unlock();
      const std::span pictures = slot.batch.pictures.mutable_values<float>();
      const size_t length = pictures.size() / batch;
      slot.batch.labels.mutable_values<float>()[row] =
          feed_.load(index, seed_, position, pictures.subspan(row * length, length));
    } catch (...) {
      failure = std::current_exception();
    }
    if (!lock) lock.lock();
    if (failure) slot.failure = failure;
    if (++slot.loaded == batch) ready_.notify_one();
  }
}

}  // namespace lamina::train
