#include "backends/backend.h"
#include "backends/cpu/backend.h"
#include "backends/reference/backend.h"
#include "core/error.h"

namespace lamina {
namespace {

constexpr int kMaxThreads = 1024;

}  // namespace

std::shared_ptr<Backend> open_backend(const BackendOptions& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    fail("the thread count is {}, expected 1 to {}, or 0 for every available core", options.threads,
         kMaxThreads);
  }
  if (options.device != "cpu" && options.device != "reference") {
    fail("device '{}' is not available; this build has 'cpu' and 'reference'", options.device);
  }
  if (options.precision != "f32") {
    fail("precision '{}' is not available on device '{}', which has 'f32'", options.precision,
         options.device);
  }
  return options.device == "cpu" ? cpu::open(options) : reference::open();
}

std::vector<DeviceInfo> list_devices() {
  return {open_backend({"cpu"})->device(), open_backend({"reference"})->device()};
}

}  // namespace lamina
