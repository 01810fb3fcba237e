#pragma once

#include <CL/cl.h>

#include "backends/gpu/device.h"

namespace lamina::gpu::opencl {

// Throws, with the driver's code and what was being done.
void check(cl_int status, std::string_view doing);

// Calls one of the driver's functions that make a handle, and owns that.
template <class Handle, class Make, class... Arguments>
std::shared_ptr<Handle> make(std::string_view doing, cl_int (*release)(Handle*), Make create,
                             Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  Handle* handle = create(arguments..., &status);
  check(status, doing);
  return {handle, release};
}

// A device and its context, which is kept until the process ends.
struct Chip {
  cl_device_id device = nullptr;
  cl_context context = nullptr;

  // The first whose name holds LAMINA_OPENCL_DEVICE, with GPUs first. Throws if there is none.
  static Chip open();

  template <class T>
  T get(cl_device_info name) const {
    T value{};
    check(clGetDeviceInfo(device, name, sizeof value, &value, nullptr), "asking about the device");
    return value;
  }
  std::string text(cl_device_info name) const;
  int64_t vector_width() const {
    return std::clamp<cl_uint>(get<cl_uint>(CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT), 4, 16);
  }
  bool is_processor() const { return get<cl_device_type>(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU; }
};

inline cl_mem buffer_of(Address address) { return static_cast<cl_mem>(address.memory); }

Memory allocate(const Chip& chip, size_t bytes);
Memory allocate_pinned(const Chip& chip, size_t bytes);

std::unique_ptr<Queue> make_queue(const Chip& chip);
cl_command_queue handle_of(Queue& queue);

// A buffer of the queue's own, for a library that takes no offset into one.
cl_mem workspace_of(Queue& queue, size_t bytes);

}  // namespace lamina::gpu::opencl
