#include "backends/gpu/cuda/trace.h"

#include <cupti.h>
#include <cxxabi.h>
#include <dlfcn.h>

#include <map>

namespace lamina::gpu::cuda {
namespace {

// CUPTI is loaded only for a profile, and the module works without it.
void* library() {
  static void* const kLibrary = dlopen("libcupti.so.13", RTLD_NOW | RTLD_LOCAL);
  return kLibrary;
}

template <class Function, class... Arguments>
bool call(const char* name, Arguments... arguments) {
  void* function = library() != nullptr ? dlsym(library(), name) : nullptr;
  return function != nullptr &&
         reinterpret_cast<Function*>(function)(arguments...) == CUPTI_SUCCESS;
}

#define CUPTI(function, ...) call<decltype(function)>(#function, __VA_ARGS__)

// CUPTI's callbacks take no state, and may come from a thread of its own.
struct Collected {
  std::mutex tracing;
  std::mutex adding;
  std::map<uint32_t, std::multimap<uint64_t, DeviceKernel>> by_stream;  // and then by their start
};

Collected& collected() {
  static Collected all;
  return all;
}

// Without its result, template arguments and parameters, which may run to kilobytes.
std::string plain_name(const char* symbol) {
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  std::string_view name = demangled ? demangled.get() : symbol;
  if (name.starts_with("void ")) name.remove_prefix(std::string_view("void ").size());
  constexpr size_t kLongest = 160;
  // CUTLASS wraps each kernel in one template, whose first argument is the kernel's name.
  if (name.starts_with("cutlass") && name.find("::Kernel") < name.find('<') &&
      name.find('<') != std::string_view::npos) {
    name.remove_prefix(name.find('<') + 1);
  }
  return std::string(name.substr(0, std::min(name.find_first_of("<>(", 1), kLongest)));
}

void lend_buffer(uint8_t** buffer, size_t* bytes, size_t* most_records) {
  constexpr size_t kBytes = size_t{1} << 16;
  *buffer = static_cast<uint8_t*>(std::malloc(kBytes));
  *bytes = *buffer != nullptr ? kBytes : 0;
  *most_records = 0;  // as many as fit
}

void read_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t filled) {
  const std::lock_guard lock(collected().adding);
  CUpti_Activity* record = nullptr;
  while (CUPTI(cuptiActivityGetNextRecord, buffer, filled, &record)) {
    if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) continue;
    const auto& kernel = *reinterpret_cast<const CUpti_ActivityKernel10*>(record);
    collected().by_stream[kernel.streamId].emplace(
        kernel.start, DeviceKernel{plain_name(kernel.name),
                                   static_cast<double>(kernel.end - kernel.start) / 1e6});
  }
  std::free(buffer);
}

}  // namespace

Tracer::Tracer(CUstream stream) : only_one_(collected().tracing) {
  CUcontext context = nullptr;
  on_ = cuStreamGetCtx(stream, &context) == CUDA_SUCCESS &&
        CUPTI(cuptiActivityRegisterCallbacks, lend_buffer, read_buffer) &&
        CUPTI(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) &&
        CUPTI(cuptiGetStreamIdEx, context, stream, uint8_t{0}, &stream_);
  take();
}

Tracer::~Tracer() {
  if (on_) CUPTI(cuptiActivityDisable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

std::vector<DeviceKernel> Tracer::take() const {
  if (!on_) return {};
  CUPTI(cuptiActivityFlushAll, uint32_t{0});
  const std::lock_guard lock(collected().adding);
  std::vector<DeviceKernel> kernels;
  for (auto& [start, kernel] : collected().by_stream[stream_]) kernels.push_back(std::move(kernel));
  collected().by_stream.clear();
  return kernels;
}

}  // namespace lamina::gpu::cuda
