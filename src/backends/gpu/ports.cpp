#include "backends/gpu/ports.h"

#include <cstring>

#include "core/math.h"
#include "core/parallel.h"

namespace lamina::gpu {

Ports::Ports(Device& device, const Schedule& schedule)
    : inputs_(place(schedule.inputs)),
      outputs_(place(schedule.outputs)),
      memory_(device.allocate(bytes_)),
      pinned_(device.allocate_pinned(bytes_)) {}

std::vector<Ports::Place> Ports::place(const std::vector<TensorType>& types) {
  std::vector<Place> places;
  for (const TensorType& type : types) {
    places.push_back({bytes_, type.byte_size()});
    bytes_ += round_up(type.byte_size(), kArenaAlignment);
  }
  return places;
}

void Ports::in_pieces(std::span<const size_t> ports, const std::vector<Place>& places,
                      const std::function<void(size_t, size_t, size_t)>& body) {
  constexpr size_t kPiece = size_t{2} << 20;
  constexpr size_t kMostThreads = 8;
  std::vector<std::pair<size_t, size_t>> pieces;
  size_t bytes = 0;
  for (const size_t port : ports) {
    for (size_t first = 0; first < places[port].bytes; first += kPiece) {
      pieces.emplace_back(port, first);
    }
    bytes += places[port].bytes;
  }
  in_parallel(pieces.size(), std::min(kMostThreads, bytes / kPiece / 2), [&](size_t piece) {
    const auto [port, first] = pieces[piece];
    body(port, first, std::min(kPiece, places[port].bytes - first));
  });
}

void Ports::upload(Queue& queue, std::span<const size_t> ports,
                   std::span<const std::byte* const> inputs) const {
  in_pieces(ports, inputs_, [&](size_t port, size_t first, size_t bytes) {
    const Address to = input(port) + first;
    std::memcpy(pinned(to.offset), inputs[port] + first, bytes);
    queue.upload(to, pinned(to.offset), bytes);
  });
}

void Ports::download(Queue& queue, std::span<const size_t> ports) const {
  for (const size_t port : ports) {
    queue.download(pinned(outputs_[port].offset), output(port), outputs_[port].bytes);
  }
}

void Ports::deliver(std::span<const size_t> ports, std::span<std::byte* const> outputs) const {
  in_pieces(ports, outputs_, [&](size_t port, size_t first, size_t bytes) {
    std::memcpy(outputs[port] + first, pinned(outputs_[port].offset + first), bytes);
  });
}

}  // namespace lamina::gpu
