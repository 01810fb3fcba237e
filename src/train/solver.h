#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

namespace lamina::train {

enum class Rule : uint8_t { sgd, nesterov, adagrad, rmsprop, adadelta, adam };
enum class Policy : uint8_t { fixed, step, exp, inv, poly, multistep, sigmoid };

// How to train. The fields have the names, meanings and defaults of a Caffe solver's.
struct Solver {
  Rule type = Rule::sgd;
  float momentum = 0;
  float momentum2 = 0.999F;
  float rms_decay = 0.99F;
  float delta = 1e-8F;
  float weight_decay = 0;
  bool l1_decay = false;
  std::optional<float> clip_gradients;

  Policy lr_policy = Policy::fixed;
  float base_lr = 0;
  float gamma = 0;
  float power = 0;
  int64_t stepsize = 0;
  std::vector<int64_t> stepvalues;

  int64_t max_iter = 0;
  int64_t iter_size = 1;
  int64_t average_loss = 1;
  int64_t display = 0;        // this and the other intervals are 0 for never
  int64_t test_interval = 0;  // the last iteration is tested in any case
  bool test_initialization = true;
  int64_t snapshot = 0;
  bool snapshot_after_train = true;
  std::filesystem::path snapshot_prefix;
  uint64_t random_seed = 0;

  // Throws, naming the field, if one is out of range or a policy lacks what it needs.
  void check() const;

  double rate_at(int64_t iteration) const;  // which counts from 0
};

// Each takes any letter case, and lists the choices if it throws.
Rule parse_rule(std::string_view name);
Policy parse_policy(std::string_view name);

std::string_view name_of(Rule rule);

}  // namespace lamina::train
