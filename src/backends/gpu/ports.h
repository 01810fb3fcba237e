#pragma once

#include "backends/gpu/device.h"

namespace lamina::gpu {

// The device's copies of a plan's inputs and outputs, with the pinned memory that they pass
// through.
class Ports {
 public:
  Ports(Device& device, const Schedule& schedule);

  Address input(size_t port) const { return {memory_.get(), inputs_[port].offset}; }
  Address output(size_t port) const { return {memory_.get(), outputs_[port].offset}; }

  // One piece travels to the device while the next is copied to pinned memory.
  void upload(Queue& queue, std::span<const size_t> ports,
              std::span<const std::byte* const> inputs) const;

  // `deliver` may follow once the queue has done this.
  void download(Queue& queue, std::span<const size_t> ports) const;
  void deliver(std::span<const size_t> ports, std::span<std::byte* const> outputs) const;

 private:
  struct Place {
    size_t offset;
    size_t bytes;
  };

  std::vector<Place> place(const std::vector<TensorType>& types);
  std::byte* pinned(size_t offset) const { return static_cast<std::byte*>(pinned_.get()) + offset; }

  // Calls `body` with the port, start and size of each piece of a transfer, on a few threads.
  static void in_pieces(std::span<const size_t> ports, const std::vector<Place>& places,
                        const std::function<void(size_t, size_t, size_t)>& body);

  size_t bytes_ = 0;
  std::vector<Place> inputs_;
  std::vector<Place> outputs_;
  Memory memory_;
  Memory pinned_;
};

}  // namespace lamina::gpu
