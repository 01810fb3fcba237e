#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "backends/cpu/backend.h"
#include "backends/cpu/thread_pool.h"
#include "backends/cpu/topology.h"
#include "core/error.h"
#include "support/testing.h"

namespace lamina::testing {
namespace {

cpu_set_t affinity() {
  cpu_set_t mask;
  sched_getaffinity(0, sizeof mask, &mask);
  return mask;
}

int cpus_in_mask() {
  const cpu_set_t mask = affinity();
  return CPU_COUNT(&mask);
}

int cpus_under(const std::vector<std::pair<std::string, std::string>>& files) {
  const TemporaryFolder root;
  for (const auto& [name, text] : files) root.write(name, text);
  return cpu::available_cpus(root.path());
}

TEST(CpuCount, FollowsTheTightestQuotaAboveTheProcess) {
  EXPECT_EQ(
      cpus_under({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "100000 100000\n"}}),
      1);
  EXPECT_EQ(cpus_under({{"proc/self/cgroup", "0::/pod/box\n"},
                        {"sys/fs/cgroup/pod/cpu.max", "50000 100000\n"},
                        {"sys/fs/cgroup/pod/box/cpu.max", "max 100000\n"}}),
            1);
  EXPECT_EQ(cpus_under({{"proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/box\n"},
                        {"sys/fs/cgroup/cpu/box/cpu.cfs_quota_us", "100000\n"},
                        {"sys/fs/cgroup/cpu/box/cpu.cfs_period_us", "100000\n"}}),
            1);
}

TEST(CpuCount, IsTheWholeMaskWithoutAQuota) {
  EXPECT_EQ(cpus_under({}), cpus_in_mask());
  for (const char* limit : {"max 100000\n", "", "100000 0\n", "100000000000 100000\n"}) {
    EXPECT_EQ(cpus_under({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", limit}}),
              cpus_in_mask());
  }
}

TEST(CpuCount, FollowsAMaskOfOneCoreAndStaysInsideIt) {
  // A thread of its own, since the mask belongs to a thread and to those that it starts.
  std::jthread([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(cpu::open({})->device().threads, 1);

    cpu::ThreadPool pool(3);
    std::atomic<int> arrived = 0;
    pool.run(3, [&](int64_t, int) {
      const cpu_set_t mask = affinity();
      EXPECT_TRUE(CPU_EQUAL(&mask, &one));
      for (++arrived; arrived < 3;) std::this_thread::yield();  // so that every worker takes a job
    });
  });
}

TEST(ThreadPool, UsesNoCpuWhileIdle) {
  cpu::ThreadPool pool(4);
  pool.run(100, [](int64_t, int) {});
  const std::clock_t start = std::clock();
  std::this_thread::sleep_for(std::chrono::seconds(1));
  EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 50);
}

TEST(ThreadPool, DoesEachItemOnceForConcurrentCallers) {
  cpu::ThreadPool pool(3);
  const auto call = [&] {
    for (int64_t count = 0; count < 300; ++count) {
      std::vector<int> visits(count);
      pool.run_ranges(count, count % 7, [&](int64_t begin, int64_t end) {
        for (int64_t item = begin; item < end; ++item) ++visits[item];
      });
      ASSERT_EQ(std::count(visits.begin(), visits.end(), 1), count);
    }
  };
  const std::jthread other(call);
  call();
}

TEST(ThreadPool, AForkedChildUsesAndFreesAnInheritedPool) {
  auto inherited = std::make_unique<cpu::ThreadPool>(4);
  const pid_t child = fork();
  if (child == 0) {
    std::atomic<int64_t> sum = 0;
    {
      cpu::ThreadPool own(4);  // its threads take over the stacks of the parent's
      inherited->run(5, [&](int64_t job, int) { sum += job; });
      inherited.reset();
      own.run(5, [&](int64_t job, int) { sum += job; });
    }
    _exit(sum == 20 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(ThreadPool, HandsAnErrorToTheCallerAndGoesOn) {
  cpu::ThreadPool pool(3);
  EXPECT_THAT([&] { pool.run(9, [](int64_t, int) { fail("broken"); }); }, fails_with("broken"));
  std::atomic<int64_t> sum = 0;
  pool.run(5, [&](int64_t job, int) { sum += job; });
  EXPECT_EQ(sum, 10);
}

}  // namespace
}  // namespace lamina::testing
