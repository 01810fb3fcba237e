#include "core/memory.h"

#include <unistd.h>

#include "support/testing.h"

namespace lamina::testing {
namespace {

TEST(MemoryRoom, IsWhatTheTightestCgroupLeaves) {
  const TemporaryFolder root;
  root.write("proc/self/statm", "900 30 20 0 0 0\n");
  root.write("proc/self/cgroup", "0::/pod/box\n");
  root.write("sys/fs/cgroup/pod/memory.max", "300000000\n");
  root.write("sys/fs/cgroup/pod/box/memory.max", "max\n");
  EXPECT_EQ(memory_room(root.path()).bytes, 300'000'000 - 10 * sysconf(_SC_PAGESIZE));

  root.write("proc/self/statm", "0 0 0 0 0 0\n");
  root.write("proc/self/cgroup", "4:cpu:/other\n3:memory:/box\n");
  root.write("sys/fs/cgroup/memory/box/memory.limit_in_bytes", "200000000\n");
  EXPECT_EQ(memory_room(root.path()).describe(), "the cgroup leaves 200 MB of its 200 MB");
}

TEST(MemoryRoom, RefusesATensorWithTheAmount) {
  EXPECT_THAT([] { Tensor::zeros({DType::f32, {1'000'000, 10'000'000}}); },
              fails_with("a 1000000x10000000 tensor needs 40000.0 GB of memory, but "));
}

}  // namespace
}  // namespace lamina::testing
