#include "profile/compare.h"
#include "profile/export.h"
#include "profile/findings.h"
#include "profile/statistics.h"
#include "support/testing.h"

namespace lamina {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using testing::fails_with;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

constexpr size_t kLayers = 40;
const CompareOptions kGate{.fail_above = 0.05};

// A process on a shared machine: its speed drifts as a whole and for each layer, each step
// jitters, and `interruptions` of the steps lose the processor for a while.
Profile simulate(std::mt19937& random, const std::vector<double>& slowdown = {},
                 double interruptions = 0.002) {
  std::normal_distribution<double> normal;
  const double drift = std::exp(0.03 * normal(random));
  std::vector<double> typical;
  RowSteps rows;
  for (size_t i = 0; i < kLayers; ++i) {
    const double ms = 0.02 * std::pow(1.12, i) * (i < slowdown.size() ? slowdown[i] : 1);
    typical.push_back(ms * drift * std::exp(0.03 * normal(random)));
    rows.push_back({i});
  }
  const auto run = [&](std::span<double> step_ms) {
    double sum = 0;
    for (size_t i = 0; i < kLayers; ++i) {
      const double ms = typical[i] * (1 + 0.03 * std::abs(normal(random))) +
                        (std::bernoulli_distribution(interruptions)(random) ? 2 : 0);
      if (!step_ms.empty()) step_ms[i] = ms;
      sum += ms;
    }
    return sum;
  };
  const Measurement measured = measure(run, rows, 20);
  Profile result{.total = measured.total};
  for (const Timing& timing : measured.rows) {
    const int64_t index = std::ssize(result.layers);
    result.layers.push_back(
        {.index = index, .name = "conv" + std::to_string(index), .timing = timing});
  }
  return result;
}

// Each row is named after the first of its layers.
Profile with_rows(const std::vector<std::pair<std::vector<std::string>, double>>& rows) {
  Profile result;
  for (const auto& [layers, ms] : rows) {
    result.layers.push_back({.index = std::ssize(result.layers),
                             .name = layers.front(),
                             .source_layers = layers,
                             .timing = {ms}});
  }
  result.total.timing.time_ms = result.layers_ms();
  return result;
}

TEST(Gate, PassesAModelComparedWithItself) {
  std::mt19937 random(1);
  int passes = 0;
  for (int trial = 0; trial < 60; ++trial) {
    const Profile before = simulate(random);
    passes += compare({before, simulate(random)}, kGate).regressions.empty() ? 1 : 0;
  }
  EXPECT_GE(passes, 57);
}

TEST(Gate, NamesAnyLayerThatIsTwiceAsSlow) {
  std::mt19937 random(2);
  for (size_t slow = 0; slow < kLayers; slow += 3) {
    std::vector<double> slowdown(kLayers, 1);
    slowdown[slow] = 2;
    const Profile before = simulate(random);
    const Comparison comparison = compare({before, simulate(random, slowdown)}, kGate);
    EXPECT_THAT(comparison.regressions, Contains(StartsWith("conv" + std::to_string(slow) + ' ')));
    for (size_t i = 0; i < kLayers; ++i) {
      EXPECT_EQ(comparison.layers[i].results[1].ratio->is_regression, i == slow) << i;
    }
  }
}

TEST(Gate, BlamesTheTotalForWhatSlowsEveryLayer) {
  std::mt19937 random(3);
  const Profile fast = simulate(random);
  const Profile slow = simulate(random, std::vector<double>(kLayers, 1.6));
  EXPECT_THAT(compare({fast, slow}, kGate).regressions, ElementsAre(StartsWith("Total takes 1.")));
  EXPECT_THAT(compare({fast, slow}, {.fail_above = 1}).regressions, IsEmpty());
  EXPECT_THAT(compare({fast, slow}).regressions, IsEmpty());
  EXPECT_THAT(compare({slow, fast}, kGate).regressions, IsEmpty());
}

TEST(Gate, LooksPastInterruptions) {
  std::mt19937 random(4);
  const Profile quiet = simulate(random, {}, 0);
  const Profile busy = simulate(random, {}, 0.1);
  ASSERT_GT(busy.total.row_scale, 1.3);
  const Comparison comparison = compare({quiet, busy}, kGate);
  EXPECT_THAT(comparison.regressions, IsEmpty());
  EXPECT_EQ(comparison.layers[0].results[1].time_ms, busy.layers[0].timing.median_ms);
  EXPECT_NEAR(comparison.total.results[1].ratio->value, 1, 0.1);
}

TEST(Gate, GoesByTheFastestRunsWhereAMedianIsInterrupted) {
  const auto with_timing = [](double ms, double min_ms) {
    Profile result = with_rows({{{"conv"}, ms}, {{"rest"}, 1000}});
    result.layers[0].timing.min_ms = min_ms;
    result.layers[0].timing.uncertainty = 1 - min_ms / ms;
    return result;
  };
  const Profile before = with_timing(1.1, 1);
  EXPECT_THAT(compare({before, with_timing(8, 1)}, kGate).regressions, IsEmpty());
  EXPECT_THAT(compare({before, with_timing(8, 2)}, kGate).regressions,
              ElementsAre(StartsWith("conv ")));
}

TEST(Compare, SaysWhereABatchSizeIsUnknown) {
  Profile batched = with_rows({{{"a"}, 8}});
  batched.settings.batch = 8;
  EXPECT_THAT(compare({batched, with_rows({{{"a"}, 1}})}).notes,
              ElementsAre(StartsWith("B: It gives no batch size")));
}

TEST(Gate, DoesNotPassWhatItCannotJudge) {
  Profile other = with_rows({{{"b"}, 1}});
  other.total = {};
  EXPECT_THAT([&] { compare({with_rows({{{"a"}, 1}}), other}, kGate); },
              fails_with("cannot judge B"));
  EXPECT_THAT([&] { compare({other}); }, fails_with("expected 2 to 26 results"));
}

TEST(Compare, LinesUpDifferentFusions) {
  const Profile a =
      with_rows({{{"conv1", "relu1"}, 4}, {{"conv2"}, 2}, {{"add"}, 1}, {{"old"}, 9}});
  const Profile b =
      with_rows({{{"conv1"}, 5}, {{"relu1"}, 3}, {{"conv2", "add"}, 1.5}, {{"new"}, 1}});
  const Comparison comparison = compare({a, b});
  ASSERT_EQ(comparison.layers.size(), 4);
  EXPECT_THAT(comparison.layers[0].results[1].rows, ElementsAre(0, 1));
  EXPECT_DOUBLE_EQ(comparison.layers[0].results[1].ratio->value, 2);
  EXPECT_FALSE(comparison.layers[0].results[1].ratio->uncertainty);
  EXPECT_THAT(comparison.layers[1].source_layers, ElementsAre("conv2", "add"));
  EXPECT_DOUBLE_EQ(comparison.layers[1].results[1].ratio->value, 0.5);
  EXPECT_FALSE(comparison.layers[2].results[1].time_ms);
  EXPECT_EQ(comparison.layers[3].name, "new");
  EXPECT_EQ(comparison.total.results[0].time_ms, 16);
  EXPECT_THAT(to_text(report(comparison), {}), HasSubstr("1 of A found no match"));
}

TEST(Compare, TakesOnlyWhatIsCommonAndRatiosPerInput) {
  Profile training = with_rows({{{"conv"}, 40}, {{"conv"}, 80}});
  training.layers[1].direction = "backward";
  training.settings.batch = 10;
  Profile inference = with_rows({{{"conv"}, 2}});
  inference.settings.batch = 1;
  const Comparison comparison = compare({training, inference});
  EXPECT_EQ(comparison.total.results[0].time_ms, 40);
  EXPECT_DOUBLE_EQ(comparison.total.results[1].ratio->value, 0.5);
  ASSERT_EQ(comparison.differences.size(), 1);
  EXPECT_THAT(comparison.differences[0].values, ElementsAre("10", "1"));
}

TEST(Compare, NamesStayText) {
  const Profile result = with_rows({{{"=a|<b>[c](d)\x1b"}, 1}});
  const Comparison comparison = compare({result, result});
  EXPECT_THAT(to_csv(comparison), HasSubstr(R"("'=a|<b>[c](d)\x1b")"));
  for (const std::string& markdown : {to_markdown(report(comparison)), to_markdown(result)}) {
    EXPECT_THAT(markdown, HasSubstr(R"(| =a\|&lt;b>\[c\](d)\\x1b |)"));
  }
}

TEST(Findings, SayWhatWouldBeGained) {
  Profile result = with_rows({{{"far"}, 6}, {{"near"}, 3}, {{"copy"}, 1}});
  result.layers[0].floor = Floor{2};
  result.layers[1].floor = Floor{2};
  result.layers[2].type = "Copy";
  const std::vector<Finding> found = findings(result);
  ASSERT_EQ(found.size(), 2);
  EXPECT_THAT(found[0].rows, ElementsAre(0));
  EXPECT_EQ(found[0].gain_ms, 4);
  EXPECT_THAT(found[0].text, HasSubstr("far. Reaching it would save 4.00 ms (40%)"));
  EXPECT_EQ(found[1].kind, "movement");
  EXPECT_THAT(findings({}), IsEmpty());
}

}  // namespace
}  // namespace lamina
