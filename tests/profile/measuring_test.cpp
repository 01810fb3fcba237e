#include <chrono>
#include <numeric>

#include "backends/host.h"
#include "profile/rows.h"
#include "profile/statistics.h"
#include "support/testing.h"

namespace lamina {
namespace {

using ::testing::ElementsAre;
using testing::fails_with;
using Times = std::vector<double>;

RowSteps a_row_for_each(size_t steps) {
  RowSteps rows;
  for (size_t step = 0; step < steps; ++step) rows.push_back({step});
  return rows;
}

// A network whose steps take the times that `next` gives.
TimedRun fake(const std::function<Times()>& next, double outside_ms = 0) {
  return [=](std::span<double> step_ms) {
    const Times times = next();
    if (!step_ms.empty()) std::copy(times.begin(), times.end(), step_ms.begin());
    return std::accumulate(times.begin(), times.end(), outside_ms);
  };
}

double sum_of_rows(const Measurement& measured) {
  double sum = 0;
  for (const Timing& row : measured.rows) sum += *row.time_ms;
  return sum;
}

TEST(Measure, GivesMediansAndStopsEarlyOnAQuietMachine) {
  const auto measured = measure(fake([] { return Times{1, 9}; }), a_row_for_each(2), {});
  EXPECT_EQ(measured.total.timing.time_ms, 10);
  EXPECT_EQ(measured.total.timing.repetitions, 50);
  EXPECT_EQ(measured.total.row_scale, 1);
  EXPECT_EQ(measured.total.noisy, false);
  EXPECT_EQ(measured.rows[1].time_ms, 9);
}

TEST(Measure, LeavesOutTheWarmUp) {
  int calls = 0;
  const auto cold_at_first = fake([&] { return Times{++calls <= 2 ? 50.0 : 5.0}; });
  EXPECT_EQ(measure(cold_at_first, a_row_for_each(1), 7).total.timing.max_ms, 5);
}

TEST(Measure, GivesUpOnANoisyMachineAndSaysSo) {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> ms(10, 30);
  const auto measured = measure(fake([&] { return Times{ms(random)}; }), a_row_for_each(1), {});
  EXPECT_EQ(measured.total.noisy, true);
  EXPECT_NEAR(*measured.total.timing.repetitions, 125, 15);
}

TEST(Measure, TakesASuddenSlowdownForNoise) {
  int calls = 0;
  const auto throttled = fake([&] { return Times{++calls < 180 ? 10.0 : 10.8}; });
  EXPECT_EQ(measure(throttled, a_row_for_each(1), 120).total.noisy, true);
}

TEST(Measure, EndsForVerySlowAndVeryFastNetworks) {
  const auto runs_at = [](double ms) {
    return measure(fake([=] { return Times{ms}; }), a_row_for_each(1), {}).rows[0].repetitions;
  };
  EXPECT_EQ(runs_at(60'000), 3);
  EXPECT_EQ(runs_at(0), 2000);
}

TEST(Measure, ClaimsNoUncertaintyFromFewRuns) {
  const auto measured = measure(fake([] { return Times{1}; }), a_row_for_each(1), 1);
  EXPECT_EQ(measured.total.timing.repetitions, 1);
  EXPECT_FALSE(measured.total.timing.uncertainty);
  EXPECT_FALSE(measured.total.noisy);
}

TEST(Measure, RefusesCountsThatItCannotHold) {
  for (const int64_t runs : {0L, -1L, 1L << 40}) {
    EXPECT_THAT([&] { measure({}, a_row_for_each(1), runs); }, fails_with("expected 1 to"));
  }
}

TEST(Measure, ShowsTheCostOfProfilingAndTimeOutsideTheSteps) {
  const TimedRun plain = fake([] { return Times{8}; }, 2);
  const auto run = [&](std::span<double> ms) { return plain(ms) + (ms.empty() ? 0 : 1); };
  const auto measured = measure(run, a_row_for_each(1), 10);
  EXPECT_EQ(measured.total.timing.time_ms, 11);
  EXPECT_EQ(measured.total.unprofiled_ms, 10);
  EXPECT_EQ(measured.rows[0].time_ms, 8);
}

TEST(Measure, SumsTheStepsOfARowWithinEachRun) {
  std::mt19937 random(2);
  const auto seesaw = fake([&] { return random() % 2 ? Times{1, 7, 3} : Times{3, 7, 1}; });
  const auto measured = measure(seesaw, {{0, 2}, {}, {1}}, 20);
  EXPECT_EQ(measured.rows[0].min_ms, 4);
  EXPECT_EQ(measured.rows[0].max_ms, 4);
  EXPECT_EQ(measured.rows[1].time_ms, 0);
}

TEST(Measure, TwoHundredTinyRowsAddUpHoweverOftenTheyAreInterrupted) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    std::mt19937 random(seed);
    std::exponential_distribution<double> jitter(1e5 / (1 + seed * seed));
    const auto run = fake([&] {
      Times times(200, 0.001);
      for (double& ms : times) ms += jitter(random) + (random() % 400 < seed ? 0.05 : 0);
      return times;
    });
    const auto measured = measure(run, a_row_for_each(200), 5 + seed * 4);
    EXPECT_NEAR(sum_of_rows(measured) / *measured.total.timing.time_ms, 1, 0.0101) << seed;
    for (const Timing& row : measured.rows) {
      EXPECT_TRUE(row.min_ms <= row.time_ms && row.time_ms <= row.max_ms);
    }
  }
}

TEST(Measure, InterruptionsMakeNoHotSpots) {
  std::mt19937 random(4);
  const auto interrupted = fake([&] {
    Times times(100, 1.0);
    for (int i = 0; i < 10; ++i) times[random() % times.size()] += 4;
    return times;
  });
  const auto measured = measure(interrupted, a_row_for_each(100), 20);
  EXPECT_NEAR(sum_of_rows(measured), 140, 0.01);
  for (const Timing& row : measured.rows) {
    EXPECT_EQ(row.median_ms, 1);
    EXPECT_LT(row.time_ms, 1.6);
  }
}

using Clock = std::chrono::steady_clock;

double ms_between(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double, std::milli>(end - start).count();
}

struct Stamp : HostKernel {
  explicit Stamp(Clock::time_point& when) : time(when) {}
  KernelInfo info() const override { return {}; }
  void run(const Buffers&) const override { time = Clock::now(); }
  Clock::time_point& time;
};

// These bounds hold at any speed, if and only if no time between two steps goes uncounted.
TEST(Measure, TwoHundredTinyStepsLeaveNoGaps) {
  std::vector<Clock::time_point> stamps(200);
  Schedule schedule;
  for (auto& stamp : stamps) schedule.steps.push_back({"tiny", std::make_unique<Stamp>(stamp)});
  const auto executor = make_host_executor(schedule);
  Times step_ms(stamps.size());
  const auto start = Clock::now();
  executor->run({}, {}, step_ms);
  const double wall_ms = ms_between(start, Clock::now());
  const double sum = std::accumulate(step_ms.begin(), step_ms.end(), 0.0);
  EXPECT_GE(sum + 1e-9, ms_between(stamps.front(), stamps.back()));
  EXPECT_LE(sum - 1e-9, wall_ms);
}

const Ceilings kCeilings{100, {{"L2", 1'000'000, 100}, {"memory", SIZE_MAX, 10}}};

Floor first_floor(const std::vector<StepInfo>& steps) {
  Rows rows = rows_by_step({}, steps);
  add_floors(rows, steps, kCeilings);
  return *rows.records.front().floor;
}

TEST(Floors, ArithmeticIsCreditedWithTheAlgorithmsGain) {
  const Floor floor = first_floor({{.kernel = {.gain = 4}, .flops = 800'000'000}});
  EXPECT_DOUBLE_EQ(floor.time_ms, 2);
  EXPECT_EQ(floor.memory_level, "");
}

TEST(Floors, WeightsComeFromTheLevelThatHoldsTheWholeModels) {
  const StepInfo step{.kernel = {.weight_bytes = 600'000}, .flops = 1, .traffic_bytes = 700'000};
  EXPECT_DOUBLE_EQ(first_floor({step}).time_ms, 0.007);
  EXPECT_EQ(first_floor({step}).memory_level, "L2");
  EXPECT_DOUBLE_EQ(first_floor({step, step}).time_ms, 0.061);
  EXPECT_EQ(first_floor({step, step}).memory_level, "memory");
}

TEST(Rows, EverySourceLayerIsAccountedFor) {
  const std::vector<SourceLayer> layers{{"conv"}, {"drop"}, {"prob"}};
  const std::vector<StepInfo> steps{
      {.layers = {0}, .kernel = {"copy", 30}, .allocated_bytes = 4, .peak_bytes = 34},
      {.layers = {0}, .kernel = {"gemm", 10}, .flops = 6, .allocated_bytes = 8, .peak_bytes = 22},
      {.layers = {2}}};
  const Rows rows = rows_by_layer(layers, steps);
  EXPECT_EQ(rows.steps, (RowSteps{{0, 1}, {}, {2}}));
  EXPECT_EQ(rows.records[0].kernel, "copy + gemm");
  EXPECT_EQ(rows.records[0].allocated_bytes, 12);
  EXPECT_EQ(rows.records[0].scratch_bytes, 30);
  EXPECT_EQ(rows.records[0].peak_bytes, 34);
  EXPECT_EQ(rows.records[1].kernel, "no step");
  EXPECT_THAT(layers_without_step(layers, steps), ElementsAre("drop"));
}

}  // namespace
}  // namespace lamina
