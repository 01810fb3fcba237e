#include "backends/backend.h"
#include "support/testing.h"

namespace lamina::testing {
namespace {

TEST(OpenBackend, OpensEveryListedDevice) {
  const std::vector<DeviceInfo> devices = list_devices();
  ASSERT_FALSE(devices.empty());
  EXPECT_EQ(devices.front().name, "cpu");
  for (const DeviceInfo& device : devices) {
    EXPECT_EQ(open_backend({device.name})->device().name, device.name);
  }
}

TEST(OpenBackend, SaysWhatItCannotOpen) {
  EXPECT_THAT([] { open_backend({"abacus"}); }, fails_with("device 'abacus' is not available"));
  EXPECT_THAT([] { open_backend({.precision = "f8"}); }, fails_with("precision 'f8'"));
  EXPECT_THAT([] { open_backend({.threads = -1}); }, fails_with("thread count is -1"));
  EXPECT_THAT([] { open_backend({.threads = 100000}); }, fails_with("thread count is 100000"));
}

}  // namespace
}  // namespace lamina::testing
