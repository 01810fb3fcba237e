#include "backends/gpu/opencl/driver.h"

#include <fmt/ranges.h>

#include <cstdlib>
#include <map>
#include <mutex>

#include "core/error.h"

namespace lamina::gpu::opencl {
namespace {

// What one of the driver's listing functions gives, or nothing if it fails.
template <class Item, class List>
std::vector<Item> listed(const List& list) {
  cl_uint count = 0;
  if (list(0, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<Item> items(count);
  if (list(count, items.data(), nullptr) != CL_SUCCESS) return {};
  return items;
}

std::vector<Chip> every_chip() {
  std::vector<Chip> chips;
  for (cl_platform_id platform : listed<cl_platform_id>(clGetPlatformIDs)) {
    const auto list = [&](auto... rest) {
      return clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, rest...);
    };
    for (cl_device_id device : listed<cl_device_id>(list)) chips.push_back({device});
  }
  std::stable_partition(chips.begin(), chips.end(),
                        [](const Chip& chip) { return !chip.is_processor(); });
  return chips;
}

std::shared_ptr<_cl_mem> make_buffer(const Chip& chip, cl_mem_flags flags, size_t bytes) {
  if (const auto most = chip.get<cl_ulong>(CL_DEVICE_MAX_MEM_ALLOC_SIZE); bytes > most) {
    fail(
        "this needs {:.1f} GB more of the GPU's memory, whose driver gives at most {:.1f} GB in "
        "one piece; try a smaller batch",
        gigabytes(bytes), gigabytes(most));
  }
  return make("allocating memory", clReleaseMemObject, clCreateBuffer, chip.context, flags,
              std::max<size_t>(bytes, 1), nullptr);
}

class CommandQueue final : public Queue {
 public:
  explicit CommandQueue(const Chip& chip)
      : chip_(chip),
        queue_(make("making a queue", clReleaseCommandQueue, clCreateCommandQueue, chip.context,
                    chip.device, CL_QUEUE_PROFILING_ENABLE)) {}
  CommandQueue(const CommandQueue&) = delete;
  CommandQueue& operator=(const CommandQueue&) = delete;
  ~CommandQueue() override { clFinish(get()); }  // after a failure, copies may be under way

  cl_command_queue get() const { return queue_.get(); }

  cl_mem workspace(size_t bytes) {
    if (bytes > workspace_bytes_) {
      workspace_ = make_buffer(chip_, CL_MEM_READ_WRITE, bytes);
      workspace_bytes_ = bytes;
    }
    return workspace_.get();
  }

  void upload(Address to, const void* from, size_t bytes) override {
    if (bytes == 0) return;
    check(clEnqueueWriteBuffer(get(), buffer_of(to), CL_FALSE, to.offset, bytes, from, 0, nullptr,
                               nullptr),
          "copying to the device");
  }

  void download(void* to, Address from, size_t bytes) override {
    if (bytes == 0) return;
    check(clEnqueueReadBuffer(get(), buffer_of(from), CL_FALSE, from.offset, bytes, to, 0, nullptr,
                              nullptr),
          "copying from the device");
  }

  void finish() override { check(clFinish(get()), "running"); }

  void mark(size_t slot) override {
    cl_event event = nullptr;
    check(clEnqueueMarkerWithWaitList(get(), 0, nullptr, &event), "reading the clock");
    if (events_.size() <= slot) events_.resize(slot + 1);
    events_[slot] = {event, clReleaseEvent};
  }

  double elapsed_ms(size_t from_slot, size_t to_slot) override {
    return static_cast<double>(nanoseconds(to_slot) - nanoseconds(from_slot)) / 1e6;
  }

  void finish_up_to(size_t slot) override {
    cl_event event = events_[slot].get();
    check(clWaitForEvents(1, &event), "running");
  }

  void start_after(Queue& other, size_t slot) override {
    const auto& first = static_cast<CommandQueue&>(other);
    cl_event event = first.events_[slot].get();
    check(clFlush(first.get()), "running");
    check(clEnqueueBarrierWithWaitList(get(), 1, &event, nullptr), "running");
  }

  // OpenCL 1.2 has no graphs, so the nodes are enqueued again, in their order.
  std::function<void()> record(std::span<const Node> nodes) override {
    return [this, kept = std::vector(nodes.begin(), nodes.end())] {
      for (const Node& node : kept) node.enqueue();
      check(clFlush(get()), "running");
    };
  }

 private:
  int64_t nanoseconds(size_t slot) const {
    cl_ulong time = 0;
    check(clGetEventProfilingInfo(events_[slot].get(), CL_PROFILING_COMMAND_END, sizeof time, &time,
                                  nullptr),
          "reading the clock");
    return static_cast<int64_t>(time);
  }

  Chip chip_;
  std::shared_ptr<_cl_command_queue> queue_;
  std::vector<std::shared_ptr<_cl_event>> events_;
  std::shared_ptr<_cl_mem> workspace_;
  size_t workspace_bytes_ = 0;
};

}  // namespace

void check(cl_int status, std::string_view doing) {
  if (status == CL_SUCCESS) return;
  // Many drivers find memory for a buffer only when it is first used.
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY) {
    fail("the device ran out of memory while {}; try a smaller batch", doing);
  }
  if (status == CL_OUT_OF_RESOURCES) {
    fail("the device ran out of memory or another resource while {}; try a smaller batch", doing);
  }
  fail("OpenCL failed while {}: error {}", doing, status);
}

Chip Chip::open() {
  static std::mutex mutex;
  static std::map<cl_device_id, cl_context> contexts;
  const std::lock_guard lock(mutex);
  const char* wish = std::getenv("LAMINA_OPENCL_DEVICE");
  std::vector<std::string> names;
  for (Chip chip : every_chip()) {
    names.push_back(chip.text(CL_DEVICE_NAME));
    if (wish != nullptr && names.back().find(wish) == std::string::npos) continue;
    cl_context& context = contexts[chip.device];
    cl_int status = CL_SUCCESS;
    if (context == nullptr) {
      context = clCreateContext(nullptr, 1, &chip.device, nullptr, nullptr, &status);
    }
    check(status, "opening the device");
    chip.context = context;
    return chip;
  }
  if (names.empty()) fail("no OpenCL driver with a device is installed");
  fail("LAMINA_OPENCL_DEVICE is '{}', expected a part of '{}'", wish, fmt::join(names, "' or '"));
}

std::string Chip::text(cl_device_info name) const {
  size_t size = 0;
  check(clGetDeviceInfo(device, name, 0, nullptr, &size), "asking about the device");
  std::vector<char> value(size + 1);
  check(clGetDeviceInfo(device, name, size, value.data(), nullptr), "asking about the device");
  return value.data();
}

Memory allocate(const Chip& chip, size_t bytes) {
  return make_buffer(chip, CL_MEM_READ_WRITE, bytes);
}

// Drivers copy straight from and to the mapping of such a buffer.
Memory allocate_pinned(const Chip& chip, size_t bytes) {
  const auto buffer = make_buffer(chip, CL_MEM_ALLOC_HOST_PTR, bytes);
  const auto queue = std::make_shared<CommandQueue>(chip);
  cl_int status = CL_SUCCESS;
  void* start = clEnqueueMapBuffer(queue->get(), buffer.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                                   0, std::max<size_t>(bytes, 1), 0, nullptr, nullptr, &status);
  check(status, "pinning memory for inputs and outputs");
  return {start, [buffer, queue](void* mapped) {
            clEnqueueUnmapMemObject(queue->get(), buffer.get(), mapped, 0, nullptr, nullptr);
          }};
}

std::unique_ptr<Queue> make_queue(const Chip& chip) { return std::make_unique<CommandQueue>(chip); }
cl_command_queue handle_of(Queue& queue) { return static_cast<CommandQueue&>(queue).get(); }

cl_mem workspace_of(Queue& queue, size_t bytes) {
  return static_cast<CommandQueue&>(queue).workspace(bytes);
}

}  // namespace lamina::gpu::opencl
