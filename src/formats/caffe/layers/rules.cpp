#include "formats/caffe/layers/rules.h"

namespace lamina::caffe {

const std::map<std::string_view, Rule>& rules() {
  static const auto kRules = [] {
    std::map<std::string_view, Rule> all;
    for (const auto group : {linear_rules, normalization_rules, elementwise_rules, movement_rules,
                             scoring_rules, selection_rules, detection_rules}) {
      for (const Rule& rule : group()) all.emplace(rule.type, rule);
    }
    return all;
  }();
  return kRules;
}

}  // namespace lamina::caffe
