#include <dlfcn.h>

#include "backends/backend.h"
#include "backends/cpu/backend.h"
#include "backends/module.h"
#include "backends/reference/backend.h"
#include "core/error.h"

namespace lamina {
namespace {

constexpr int kMaxThreads = 1024;

struct Module {
  std::string_view device;
  std::string_view needs;
};

constexpr std::array kModules{Module{"cuda", "NVIDIA's driver, CUDA 13 and cuDNN 9"},
                              Module{"opencl", "an OpenCL loader and CLBlast"}};

// The module stays loaded, since its code backs whatever it has made.
std::shared_ptr<Backend> open_module(const Module& module, const BackendOptions& options) {
  void* library =
      dlopen(fmt::format("liblamina_{}.so", module.device).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "lamina_open_module") : nullptr;
  if (entry == nullptr) {
    fail("{}. It needs {}, and a build of Lamina that found them", dlerror(), module.needs);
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
  for (const Module& module : kModules) {
    if (options.device != module.device) continue;
    return with_context(fmt::format("cannot use device '{}'", module.device),
                        [&] { return open_module(module, options); });
  }
  if (options.device != "cpu" && options.device != "reference") {
    fail("device '{}' is not available; there are 'cpu', 'cuda', 'opencl' and 'reference'",
         options.device);
  }
  if (options.device == "reference" && options.precision != "f32") {
    fail("precision '{}' is not available on device '{}', which has 'f32'", options.precision,
         options.device);
  }
  return options.device == "cpu" ? cpu::open(options) : reference::open();
}

std::vector<DeviceInfo> list_devices() {
  std::vector devices{open_backend({"cpu"})->device(), open_backend({"reference"})->device()};
  for (const Module& module : kModules) {
    try {
      devices.insert(devices.end() - 1, open_backend({std::string(module.device)})->device());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): asking for it by name tells why
    }
  }
  return devices;
}

}  // namespace lamina
