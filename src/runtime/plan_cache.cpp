#include "runtime/plan_cache.h"

namespace lamina {

PlanCache::Pointer PlanCache::find(const Key& key) {
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(entries_.begin(), entries_.end(),
                                  [&](const Entry& entry) { return entry.key == key; });
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->model;
}

void PlanCache::insert(Key key, Pointer model, size_t bytes) {
  std::list<Entry> dropped;  // freed after the lock is
  const std::lock_guard lock(mutex_);
  auto kept_end = entries_.begin();
  size_t total = bytes;
  for (size_t count = 1; count < max_count_ && kept_end != entries_.end(); ++count, ++kept_end) {
    total += kept_end->bytes;
    if (total > max_bytes_) break;
  }
  dropped.splice(dropped.end(), entries_, kept_end, entries_.end());
  entries_.push_front({std::move(key), std::move(model), bytes});
}

void PlanCache::erase(const Pointer& model) {
  const std::lock_guard lock(mutex_);
  entries_.remove_if([&](const Entry& entry) { return entry.model == model; });
}

}  // namespace lamina
