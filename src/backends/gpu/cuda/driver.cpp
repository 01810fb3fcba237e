#include "backends/gpu/cuda/driver.h"

#include <nvtx3/nvToolsExt.h>

#include "backends/gpu/cuda/trace.h"
#include "core/error.h"

namespace lamina::gpu::cuda {
namespace {

CUdeviceptr device_pointer(Address address) {
  return reinterpret_cast<CUdeviceptr>(pointer(address));
}

// Names, for Nsight, the work that is enqueued while it lives.
struct Range {
  explicit Range(const std::string& name) { nvtxRangePushA(name.c_str()); }
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
  ~Range() { nvtxRangePop(); }
};

class Stream final : public Queue {
 public:
  Stream() {
    enter_context();
    CUstream stream = nullptr;
    check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "making a stream");
    stream_ = own(stream, cuStreamDestroy);
  }

  CUstream get() const {
    enter_context();
    return stream_.get();
  }

  void upload(Address to, const void* from, size_t bytes) override {
    check(cuMemcpyHtoDAsync(device_pointer(to), from, bytes, get()), "copying to the GPU");
  }

  void download(void* to, Address from, size_t bytes) override {
    check(cuMemcpyDtoHAsync(to, device_pointer(from), bytes, get()), "copying from the GPU");
  }

  void finish() override { check(cuStreamSynchronize(get()), "running"); }

  void mark(size_t slot) override {
    CUstream stream = get();
    while (events_.size() <= slot) {
      CUevent event = nullptr;
      check(cuEventCreate(&event, CU_EVENT_DEFAULT), "making an event");
      events_.push_back(own(event, cuEventDestroy));
    }
    const unsigned flags = recording_ ? CU_EVENT_RECORD_EXTERNAL : CU_EVENT_RECORD_DEFAULT;
    check(cuEventRecordWithFlags(events_[slot].get(), stream, flags), "reading the clock");
  }

  double elapsed_ms(size_t from_slot, size_t to_slot) override {
    float ms = 0;
    check(cuEventElapsedTime(&ms, events_[from_slot].get(), events_[to_slot].get()),
          "reading the clock");
    return ms;
  }

  void finish_up_to(size_t slot) override {
    enter_context();
    check(cuEventSynchronize(events_[slot].get()), "running");
  }

  void start_after(Queue& other, size_t slot) override {
    check(cuStreamWaitEvent(get(), static_cast<Stream&>(other).events_[slot].get(), 0), "running");
  }

  std::vector<std::vector<DeviceKernel>> trace(std::span<const Node> nodes) override {
    Tracer tracer(get());
    std::vector<std::vector<DeviceKernel>> kernels;
    for (const Node& node : nodes) {
      const Range range(node.name);
      node.enqueue();
      finish();
      kernels.push_back(tracer.take());
    }
    if (!tracer.is_on()) kernels.clear();
    return kernels;
  }

  std::function<void()> record(std::span<const Node> nodes) override {
    const auto lock = lock_recording();
    check(cuStreamBeginCapture(get(), CU_STREAM_CAPTURE_MODE_RELAXED), "recording a graph");
    recording_ = true;
    std::exception_ptr failure;
    try {
      capture(nodes);
    } catch (...) {
      failure = std::current_exception();
    }
    recording_ = false;
    CUgraph graph = nullptr;
    const CUresult ended = cuStreamEndCapture(get(), &graph);
    const auto owner = own(graph, cuGraphDestroy);
    if (failure) std::rethrow_exception(failure);
    check(ended, "recording a graph");
    CUgraphExec replay = nullptr;
    check(cuGraphInstantiate(&replay, graph, 0), "building a graph");
    return [this, replay = own(replay, cuGraphExecDestroy)] {
      check(cuGraphLaunch(replay.get(), get()), "launching a graph");
    };
  }

  // The graph's nodes that the next work will wait for.
  std::vector<CUgraphNode> frontier() const {
    CUstreamCaptureStatus status{};
    const CUgraphNode* nodes = nullptr;
    const CUgraphEdgeData* edges = nullptr;
    size_t count = 0;
    check(cuStreamGetCaptureInfo(get(), &status, nullptr, nullptr, &nodes, &edges, &count),
          "recording a graph");
    if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return {};
    return {nodes, nodes + count};
  }

 private:
  // One stream records any graph, since it can be told before each node what to wait for.
  void capture(std::span<const Node> nodes) const {
    std::vector<std::vector<CUgraphNode>> ends;
    for (const Node& node : nodes) {
      std::vector<CUgraphNode> after;
      for (const size_t earlier : node.after) {
        after.insert(after.end(), ends[earlier].begin(), ends[earlier].end());
      }
      check(cuStreamUpdateCaptureDependencies(get(), after.data(), nullptr, after.size(),
                                              CU_STREAM_SET_CAPTURE_DEPENDENCIES),
            "recording a graph");
      const Range range(node.name);
      node.enqueue();
      ends.push_back(frontier());
    }
  }

  std::shared_ptr<CUstream_st> stream_;
  std::vector<std::shared_ptr<CUevent_st>> events_;
  bool recording_ = false;
};

}  // namespace

void check(CUresult result, std::string_view doing) {
  if (result == CUDA_SUCCESS) return;
  const char* description = nullptr;
  cuGetErrorString(result, &description);
  fail("CUDA failed while {}: {}", doing, description != nullptr ? description : "unknown error");
}

CUdevice the_device() {
  static const CUdevice kDevice = [] {
    CUdevice device = 0;
    check(cuInit(0), "looking for a GPU");
    check(cuDeviceGet(&device, 0), "looking for a GPU");
    return device;
  }();
  return kDevice;
}

void enter_context() {
  static CUctx_st* const kContext = [] {
    CUcontext context = nullptr;
    check(cuDevicePrimaryCtxRetain(&context, the_device()), "opening the GPU");
    return context;
  }();
  cuCtxSetCurrent(kContext);  // if this fails, so does the next call
}

std::unique_lock<std::recursive_mutex> lock_recording() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

std::unique_ptr<Queue> make_stream() { return std::make_unique<Stream>(); }
CUstream stream_of(Queue& queue) { return static_cast<Stream&>(queue).get(); }

bool follows_kernels(Queue& queue) {
  const std::vector<CUgraphNode> nodes = static_cast<Stream&>(queue).frontier();
  return !nodes.empty() && std::all_of(nodes.begin(), nodes.end(), [](CUgraphNode node) {
    CUgraphNodeType type{};
    check(cuGraphNodeGetType(node, &type), "recording a graph");
    return type == CU_GRAPH_NODE_TYPE_KERNEL;
  });
}

}  // namespace lamina::gpu::cuda
