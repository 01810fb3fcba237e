#include "serve/deepdetect/measures.h"

#include <charconv>
#include <cmath>

namespace lamina::serve {
namespace {

using train::Verdict;

constexpr std::array<std::string_view, 6> kNames{"mcll", "f1", "cmdiag", "cmfull", "mcc", "auc"};

// The k of "acc-k", 1 for "acc", or else 0.
int64_t top_count(std::string_view name) {
  int64_t count = name == "acc" ? 1 : 0;
  if (!name.starts_with("acc-")) return count;
  const auto [end, error] = std::from_chars(name.data() + 4, name.data() + name.size(), count);
  return end == name.data() + name.size() ? count : 0;
}

double share(double part, double whole) { return whole > 0 ? part / whole : 0; }

template <class Value>
double mean_of(std::span<const Verdict> verdicts, const Value& value) {
  double sum = 0;
  for (const Verdict& verdict : verdicts) sum += value(verdict);
  return share(sum, verdicts.size());
}

// For each class, its pictures, the guesses of it, and those that are both.
struct Tally {
  double actual = 0, guessed = 0, right = 0;
};

std::vector<Tally> tally(std::span<const Verdict> verdicts, size_t classes) {
  std::vector<Tally> tallies(classes);
  for (const Verdict& verdict : verdicts) {
    ++tallies[verdict.label].actual;
    ++tallies[verdict.guess].guessed;
    tallies[verdict.label].right += verdict.label == verdict.guess ? 1 : 0;
  }
  return tallies;
}

// Each is a mean over the classes.
Json f1_scores(const std::vector<Tally>& tallies, double pictures) {
  double precision = 0, recall = 0, f1 = 0, hits = 0;
  for (const auto& [actual, guessed, right] : tallies) {
    precision += share(right, guessed);
    recall += share(right, actual);
    f1 += share(2 * right, actual + guessed);
    hits += right;
  }
  const auto classes = static_cast<double>(tallies.size());
  return {{"precision", precision / classes},
          {"recall", recall / classes},
          {"f1", f1 / classes},
          {"accp", share(hits, pictures)}};
}

double matthews(const std::vector<Tally>& tallies, double pictures) {
  double covariance = 0, actual_spread = pictures * pictures, guessed_spread = actual_spread;
  for (const auto& [actual, guessed, right] : tallies) {
    covariance += right * pictures - actual * guessed;
    actual_spread -= actual * actual;
    guessed_spread -= guessed * guessed;
  }
  return share(covariance, std::sqrt(actual_spread * guessed_spread));
}

// The chance that a picture of class 1 outscores one of class 0.
double area_under_curve(std::span<const Verdict> verdicts) {
  std::array<std::vector<double>, 2> scores;
  for (const Verdict& verdict : verdicts) {
    const double own = verdict.log_probability;
    scores.at(verdict.label).push_back(verdict.label == 1 ? std::exp(own) : -std::expm1(own));
  }
  std::ranges::sort(scores[0]);
  double wins = 0;
  for (const double score : scores[1]) {
    const auto [low, high] = std::equal_range(scores[0].begin(), scores[0].end(), score);
    wins += (low - scores[0].begin()) + (high - low) / 2.0;
  }
  return share(wins, 1.0 * scores[0].size() * scores[1].size());
}

// For each class, the share of its pictures that got each guess.
Json confusion(std::span<const Verdict> verdicts, const std::vector<Tally>& tallies,
               const std::vector<std::string>& classes) {
  std::vector rows(classes.size(), std::vector<double>(classes.size()));
  for (const Verdict& verdict : verdicts)
    rows[verdict.label][verdict.guess] += 1 / tallies[verdict.label].actual;
  Json list = Json::array();
  for (size_t label = 0; label < classes.size(); ++label)
    list.push_back({{classes[label], rows[label]}});
  return list;
}

}  // namespace

void check_measure(const std::string& name) {
  if (top_count(name) < 1 && std::ranges::count(kNames, name) == 0) {
    fail(
        "parameters.output.measure: '{:.40}' is not supported; there are acc, acc-K, mcll, f1, "
        "cmdiag, cmfull, mcc and auc",
        name);
  }
}

Json measure(const std::vector<std::string>& names, std::span<const Verdict> verdicts,
             const std::vector<std::string>& classes) {
  const std::vector<Tally> tallies = tally(verdicts, classes.size());
  Json figures = Json::object();
  for (const std::string& name : names) {
    if (const int64_t count = top_count(name); count > 0) {
      figures[name] =
          mean_of(verdicts, [&](const Verdict& one) { return one.rank < count ? 1 : 0; });
    } else if (name == "mcll") {
      figures[name] = mean_of(verdicts, [](const Verdict& one) { return -one.log_probability; });
    } else if (name == "f1") {
      figures.update(f1_scores(tallies, verdicts.size()));
    } else if (name == "mcc") {
      figures[name] = matthews(tallies, verdicts.size());
    } else if (name == "auc") {
      figures[name] = area_under_curve(verdicts);
    } else if (name == "cmfull") {
      figures[name] = confusion(verdicts, tallies, classes);
    } else {
      for (const Tally& one : tallies) figures[name].push_back(share(one.right, one.actual));
      figures["labels"] = classes;
    }
  }
  return figures;
}

}  // namespace lamina::serve
