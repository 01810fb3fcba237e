#pragma once

#include <cuda.h>

#include <mutex>

#include "backends/gpu/device.h"

namespace lamina::gpu::cuda {

// Throws, with the driver's description and what was being done.
void check(CUresult result, std::string_view doing);

// The first visible GPU. Its primary context, which other libraries in the process share, is kept
// until the process ends. Both throw if there is none.
CUdevice the_device();
void enter_context();

// Calls that may wait for the whole device would spoil a graph that another thread is recording.
std::unique_lock<std::recursive_mutex> lock_recording();

// Owns a handle of the driver's.
template <class Handle, class Destroy>
std::shared_ptr<Handle> own(Handle* handle, Destroy destroy) {
  return {handle, [destroy](Handle* owned) {
            const auto lock = lock_recording();
            enter_context();
            destroy(owned);
          }};
}

inline void* pointer(Address address) {
  return static_cast<std::byte*>(address.memory) + address.offset;
}

std::unique_ptr<Queue> make_stream();
CUstream stream_of(Queue& queue);

// Whether the queue is being recorded, and its next work waits for kernels alone.
bool follows_kernels(Queue& queue);

}  // namespace lamina::gpu::cuda
