#include "formats/network.h"

#include "support/testing.h"

namespace lamina::testing {
namespace {

TEST(OpenNetwork, NamesAMissingFile) {
  EXPECT_THAT([] { open_network("absent.prototxt"); }, fails_with("absent.prototxt"));
}

}  // namespace
}  // namespace lamina::testing
