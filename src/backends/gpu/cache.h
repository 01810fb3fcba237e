#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

namespace lamina::gpu {

// A store in the user's cache folder. An entry that is damaged or cannot be written is a miss.
std::optional<std::string> read_cache(std::string_view kind, std::string_view key);
void write_cache(std::string_view kind, std::string_view key, std::string_view value);

// Makes each value once, however many threads ask for it. A failure is not remembered.
template <class Value>
class Memo {
 public:
  template <class Make>
  Value get(const std::string& key, const Make& make) {
    std::unique_lock all(mutex_);
    Entry& entry = entries_[key];
    all.unlock();
    const std::lock_guard one(entry.mutex);
    if (!entry.value) entry.value = make();
    return *entry.value;
  }

 private:
  struct Entry {
    std::mutex mutex;
    std::optional<Value> value;
  };
  std::mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace lamina::gpu
