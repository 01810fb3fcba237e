#include "backends/cpu/conv/teams.h"

#include <map>
#include <utility>

#include "backends/cpu/conv/cost.h"

namespace lamina::cpu {
namespace {

class TeamPlanner {
 public:
  TeamPlanner(std::span<const ConvProblem> problems, const Machine& machine, bool direct_only)
      : problems_(problems), machine_(machine), direct_only_(direct_only) {}

  const ConvChoice& choice(size_t problem, int threads) {
    const auto [entry, is_new] = known_.try_emplace({problem, threads});
    if (is_new) {
      Machine share = machine_;
      share.threads = threads;
      entry->second = choose(problems_[problem], share, direct_only_);
      entry->second.team = threads;
      if (threads == 1) entry->second.cycles += kWakeCycles;  // which larger teams count already
    }
    return entry->second;
  }

  // Each thread goes to the team that has the most work for each of its own.
  double share_out(std::vector<Team>& teams) {
    std::vector<int> sizes(teams.size(), 1);
    const auto load = [&](size_t i) { return choice(teams[i].problem, 1).cycles / sizes[i]; };
    for (size_t given = teams.size(); std::cmp_less(given, machine_.threads); ++given) {
      size_t slowest = 0;
      for (size_t i = 1; i < teams.size(); ++i) slowest = load(i) > load(slowest) ? i : slowest;
      ++sizes[slowest];
    }
    double cycles = 0;
    for (size_t i = 0; i < teams.size(); ++i) {
      teams[i].choice = choice(teams[i].problem, sizes[i]);
      cycles = std::max(cycles, teams[i].choice.cycles);
    }
    return cycles;
  }

 private:
  std::span<const ConvProblem> problems_;
  const Machine& machine_;
  bool direct_only_;
  std::map<std::pair<size_t, int>, ConvChoice> known_;
};

}  // namespace

std::vector<Team> choose_teams(std::span<const ConvProblem> problems, const Machine& machine,
                               bool direct_only) {
  // Teams cannot help each other, so they must be expected to win by more than the model errs.
  constexpr double kMostShare = 0.95;
  TeamPlanner planner(problems, machine, direct_only);
  std::vector<Team> teams{{0, planner.choice(0, machine.threads)}};
  double cycles = teams[0].choice.cycles;
  for (size_t next = 1; next < problems.size() && std::ssize(teams) < machine.threads; ++next) {
    std::vector<Team> more = teams;
    more.push_back({next});
    const double together = planner.share_out(more);
    if (together < kMostShare * (cycles + planner.choice(next, machine.threads).cycles)) {
      teams = more;
      cycles = together;
    }
  }
  return teams;
}

}  // namespace lamina::cpu
