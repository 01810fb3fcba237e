#include "train/exchange.h"

#include "train/weights.h"

namespace lamina::train {

Exchange::Exchange(Group& group, std::span<Tensor> tensors)
    : group_(group), tensors_(tensors), finished_(tensors.size()) {}

void Exchange::finished(size_t tensor) {
  constexpr size_t kBucketBytes = size_t{4} << 20;
  if (group_.size() == 1) return;
  finished_[tensor] = true;
  while (ready_ < tensors_.size() && finished_[ready_]) {
    const std::span bucket = span_of(tensors_[sent_], tensors_[ready_]);
    if (++ready_ < tensors_.size() && bucket.size_bytes() < kBucketBytes) continue;
    sent_ = ready_;
    latest_ = std::async(std::launch::async,
                         [&group = group_, bucket, before = std::move(latest_)]() mutable {
                           if (before.valid()) before.get();
                           group.sum(bucket);
                         });
  }
}

void Exchange::wait() {
  if (latest_.valid()) latest_.get();
}

}  // namespace lamina::train
