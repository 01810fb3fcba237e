#include <dlfcn.h>

#include "backends/backend.h"
#include "backends/cpu/backend.h"
#include "backends/module.h"
#include "backends/reference/backend.h"
#include "core/error.h"

namespace lamina {
namespace {

constexpr int kMaxThreads = 1024;

// The module stays loaded, since its code backs whatever it has made.
std::shared_ptr<Backend> open_cuda(const BackendOptions& options) {
  void* module = dlopen("liblamina_cuda.so", RTLD_NOW | RTLD_LOCAL);
  void* entry = module != nullptr ? dlsym(module, "lamina_open_module") : nullptr;
  if (entry == nullptr) {
    fail("{}. It needs NVIDIA's driver, CUDA 13 and cuDNN 9, and a build of Lamina that found them",
         dlerror());
  }
  std::shared_ptr<Backend> backend;
  reinterpret_cast<decltype(&lamina_open_module)>(entry)(options, backend);
  return backend;
}

}  // namespace

std::shared_ptr<Backend> open_backend(const BackendOptions& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    fail("the thread count is {}, expected 1 to {}, or 0 for every available core", options.threads,
         kMaxThreads);
  }
  if (options.device == "cuda") {
    return with_context("cannot use device 'cuda'", [&] { return open_cuda(options); });
  }
  if (options.device != "cpu" && options.device != "reference") {
    fail("device '{}' is not available; there are 'cpu', 'cuda' and 'reference'", options.device);
  }
  if (options.device == "reference" && options.precision != "f32") {
    fail("precision '{}' is not available on device '{}', which has 'f32'", options.precision,
         options.device);
  }
  return options.device == "cpu" ? cpu::open(options) : reference::open();
}

std::vector<DeviceInfo> list_devices() {
  std::vector devices{open_backend({"cpu"})->device(), open_backend({"reference"})->device()};
  try {
    devices.insert(devices.begin() + 1, open_backend({"cuda"})->device());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): asking for it by name tells why
  }
  return devices;
}

}  // namespace lamina
