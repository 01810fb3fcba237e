#include "backends/cpu/ceilings.h"

#include <chrono>
#include <cstring>

#include "backends/cpu/topology.h"
#include "core/pages.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/ceilings.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {
namespace {

constexpr int kChains = 12;  // enough independent sums to fill the pipes of any core

template <class Step>
HWY_INLINE void run_chains(int64_t steps, const Step& step) {
  std::array<Vec, kChains> sums{};
  LAMINA_UNROLL for (int i = 0; i < kChains; ++i) sums[i] = splat(static_cast<float>(i));
  for (int64_t index = 0; index < steps; ++index) {
    LAMINA_UNROLL for (int i = 0; i < kChains; ++i) sums[i] = step(sums[i], index * kChains + i);
  }
  LAMINA_UNROLL for (int i = 1; i < kChains; ++i) sums[0] += sums[i];
  [[maybe_unused]] const volatile float used = sum_of_lanes(sums[0]);
}

// Returns the FLOPs done.
double multiply_add() {
  constexpr int64_t kSteps = 200'000;
  run_chains(kSteps,
             [](Vec sum, int64_t) HWY_ATTR { return hn::MulAdd(sum, splat(0.999F), splat(0.1F)); });
  return 2.0 * kSteps * kChains * kLanes;
}

void read_all(const float* data, int64_t count) {
  run_chains(count / kLanes / kChains,
             [&](Vec sum, int64_t index) HWY_ATTR { return sum + load(data + index * kLanes); });
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {
namespace {

HWY_EXPORT(multiply_add);
HWY_EXPORT(read_all);

// The best rate, in billions a second, of `work` running on every thread and returning its amount.
template <class Work>
double best_rate(ThreadPool& pool, int repeats, const Work& work) {
  double best = 0;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    std::atomic<double> amount = 0;
    const auto start = std::chrono::steady_clock::now();
    pool.run(pool.threads(), [&](int64_t share, int) { amount += work(share); });
    const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
    best = std::max(best, amount / took.count());
  }
  return best;
}

double bandwidth(ThreadPool& pool, size_t bytes_per_thread) {
  const size_t share_bytes = bytes_per_thread / 4096 * 4096;
  const Pages pages(share_bytes * pool.threads());
  const auto share_of = [&](int64_t share) { return pages.data() + share * share_bytes; };
  pool.run(pool.threads(),
           [&](int64_t share, int) { std::memset(share_of(share), 0, share_bytes); });
  const size_t passes = 1 + (size_t{32} << 20) / share_bytes;
  return best_rate(pool, 6, [&](int64_t share) {
    for (size_t pass = 0; pass < passes; ++pass) {
      HWY_DYNAMIC_DISPATCH(read_all)(reinterpret_cast<const float*>(share_of(share)),
                                     static_cast<int64_t>(share_bytes / sizeof(float)));
    }
    return static_cast<double>(passes * share_bytes);
  });
}

}  // namespace

Ceilings measure_ceilings(ThreadPool& pool) {
  const auto [l2, l3] = caches();
  const size_t threads = pool.threads();
  Ceilings ceilings;
  ceilings.gflops =
      best_rate(pool, 40, [](int64_t) { return HWY_DYNAMIC_DISPATCH(multiply_add)(); });
  ceilings.levels.push_back({"L2", l2 * threads, bandwidth(pool, l2 / 2)});
  if (l3 > 2 * l2 * threads) {
    ceilings.levels.push_back({"L3", l3, bandwidth(pool, std::min(4 * l2, l3 / threads))});
  }
  const size_t beyond_caches = std::clamp(4 * l3, size_t{64} << 20, size_t{512} << 20);
  ceilings.levels.push_back(
      {"memory", SIZE_MAX, bandwidth(pool, beyond_caches / threads + 4 * l2)});
  return ceilings;
}

}  // namespace lamina::cpu
#endif
