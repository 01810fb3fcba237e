#include "train/solver.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "core/error.h"
#include "core/suggest.h"
#include "core/text.h"

namespace lamina::train {
namespace {

// In the order of the enumerations.
constexpr auto kRules =
    std::to_array<std::string_view>({"SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam"});
constexpr auto kPolicies = std::to_array<std::string_view>(
    {"fixed", "step", "exp", "inv", "poly", "multistep", "sigmoid"});

template <class Choice, class Names>
Choice parse_choice(std::string_view role, const Names& names, std::string_view name) {
  for (size_t index = 0; index < names.size(); ++index) {
    if (lower_case(names[index]) == lower_case(name)) return static_cast<Choice>(index);
  }
  fail("{} is '{}', expected one of {}{}", role, name, fmt::join(names, ", "),
       did_you_mean(name, std::vector<std::string>(names.begin(), names.end())));
}

void check_count(std::string_view field, int64_t value, int64_t least) {
  if (value < least || value > INT32_MAX) {
    fail("{} is {}, expected {} to {}", field, value, least, INT32_MAX);
  }
}

void check_fraction(std::string_view field, float value) {
  if (!(value >= 0 && value < 1)) fail("{} is {}, expected at least 0 and below 1", field, value);
}

void check_amount(std::string_view field, float value) {
  if (!std::isfinite(value) || value < 0) fail("{} is {}, expected 0 or more", field, value);
}

}  // namespace

void Solver::check() const {
  check_count("max_iter", max_iter, 1);
  check_count("iter_size", iter_size, 1);
  check_count("average_loss", average_loss, 1);
  check_count("display", display, 0);
  check_count("test_interval", test_interval, 0);
  check_count("snapshot", snapshot, 0);
  check_count("stepsize", stepsize, lr_policy == Policy::step ? 1 : 0);
  check_fraction("momentum", momentum);
  check_fraction("momentum2", momentum2);
  check_fraction("rms_decay", rms_decay);
  check_amount("base_lr", base_lr);
  check_amount("delta", delta);
  check_amount("weight_decay", weight_decay);
  check_amount("clip_gradients", clip_gradients.value_or(0));
  if (!std::isfinite(gamma + power)) fail("gamma and power must be finite");
  if ((type == Rule::adagrad || type == Rule::rmsprop) && momentum != 0) {
    fail("momentum is {}, but {} takes none", momentum, name_of(type));
  }
}

double Solver::rate_at(int64_t iteration) const {
  const auto time = static_cast<double>(iteration);
  const auto after_steps = [&](int64_t steps) { return base_lr * std::pow(gamma, steps); };
  switch (lr_policy) {
    case Policy::fixed: break;
    case Policy::step: return after_steps(iteration / stepsize);
    case Policy::exp: return after_steps(iteration);
    case Policy::inv: return base_lr * std::pow(1 + gamma * time, -power);
    case Policy::poly: return base_lr * std::pow(1 - time / max_iter, power);
    case Policy::multistep:
      return after_steps(
          std::ranges::count_if(stepvalues, [&](int64_t step) { return step <= iteration; }));
    case Policy::sigmoid: return base_lr / (1 + std::exp(-gamma * (time - stepsize)));
  }
  return base_lr;
}

Rule parse_rule(std::string_view name) { return parse_choice<Rule>("the solver", kRules, name); }

Policy parse_policy(std::string_view name) {
  return parse_choice<Policy>("lr_policy", kPolicies, name);
}

std::string_view name_of(Rule rule) { return kRules.at(static_cast<size_t>(rule)); }

}  // namespace lamina::train
