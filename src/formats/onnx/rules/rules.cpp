#include "formats/onnx/rules/rules.h"

#include "formats/onnx/spelled_out.h"

namespace lamina::onnx {

const Rules& rules() {
  static const Rules kRules = [] {
    Rules all;
    for (const auto group : {constant_rules, detection_rules, elementwise_rules, indexing_rules,
                             linear_rules, movement_rules, quantized_rules, reduction_rules,
                             resize_rules, spelled_out_rules, window_rules}) {
      all.merge(group());
    }
    return all;
  }();
  return kRules;
}

}  // namespace lamina::onnx
