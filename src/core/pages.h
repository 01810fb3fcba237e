#pragma once

#include <cstddef>
#include <memory>

namespace lamina {

// Zeroed memory straight from the system, on huge pages where it is large enough to fill them.
class Pages {
 public:
  // Throws, with the amount, if the machine cannot hold it.
  explicit Pages(size_t bytes);

  std::byte* data() const { return data_; }

 private:
  std::shared_ptr<void> mapping_;
  std::byte* data_ = nullptr;
};

}  // namespace lamina
