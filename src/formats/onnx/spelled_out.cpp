#include "formats/onnx/spelled_out.h"

#include <bit>
#include <iomanip>
#include <sstream>

#include "core/overloaded.h"

namespace lamina::onnx {
namespace {

constexpr std::string_view kOp = "lamina.DetectionOutput";
constexpr std::string_view kKeyPrefix = "lamina.detection_output:";  // then the result's name
constexpr size_t kSettings = 8;

// FNV-1a, which is the same on every machine.
class Digest {
 public:
  void add(std::span<const std::byte> bytes) {
    for (const std::byte byte : bytes)
      value_ = (value_ ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  }
  void add(std::string_view text) { add(std::as_bytes(std::span(text))); }
  uint64_t value() const { return value_; }

 private:
  uint64_t value_ = 0xcbf29ce484222325;
};

uint64_t digest(std::span<const Node> nodes, const Names& inputs, const Constants& constants) {
  Digest digest;
  for (const Node& node : nodes) {
    digest.add(node.op);
    for (const std::string& input : node.inputs) {
      digest.add(input);
      const auto constant = constants.find(input);
      if (constant == constants.end() || std::count(inputs.begin(), inputs.end(), input) > 0)
        continue;
      digest.add({constant->second.data(), constant->second.byte_size()});
    }
    for (const auto& [name, value] : node.attributes) {
      std::visit(
          Overloaded{[&](int64_t number) { digest.add(std::to_string(number)); },
                     [&](const Integers& list) { digest.add(std::as_bytes(std::span(list))); },
                     [](const auto&) {}},
          value);
    }
  }
  return digest.value();
}

Integers settings_of(const DetectionOutput& op) {
  const Suppression& rule = op.suppression;
  return {static_cast<int64_t>(op.coding),
          op.clip ? 1 : 0,
          op.background,
          std::bit_cast<int32_t>(rule.min_score),
          std::bit_cast<int32_t>(rule.max_overlap),
          rule.max_visited,
          rule.max_kept,
          op.max_per_image};
}

Values detection_output(Layer& layer) {
  const auto settings = layer.required<Integers>("settings");
  check_count("settings", settings, kSettings);
  const auto real = [&](int index) {
    return std::bit_cast<float>(static_cast<int32_t>(settings[index]));
  };
  const DetectionOutput op{
      static_cast<DetectionOutput::Coding>(std::clamp<int64_t>(settings[0], 0, 2)),
      settings[1] != 0,
      settings[2],
      {real(3), real(4), settings[5], settings[6]},
      settings[7]};
  return {layer.add(op, layer.all_inputs())};
}

// `nodes` ends with the one that the note is about.
void join(std::span<Node> nodes, const std::string& text, const Constants& constants) {
  std::istringstream note(text);
  note.imbue(std::locale::classic());
  uint64_t expected = 0;
  size_t count = 0;
  Names inputs(3);
  Integers settings(kSettings);
  note >> expected >> count;
  for (std::string& input : inputs) note >> std::quoted(input);
  for (int64_t& setting : settings) note >> setting;
  if (!note || count > nodes.size() || digest(nodes.last(count), inputs, constants) != expected)
    return;
  Node& last = nodes.back();
  last = {last.name, std::string(kOp), last.opset, inputs, last.outputs, {{"settings", settings}}};
}

}  // namespace

void note_spelled_out(const DetectionOutput& op, const Names& inputs, std::span<const Node> nodes,
                      const Constants& constants, Metadata& metadata) {
  std::ostringstream note;
  note.imbue(std::locale::classic());
  note << digest(nodes, inputs, constants) << ' ' << nodes.size();
  for (const std::string& input : inputs) note << ' ' << std::quoted(input);
  for (const int64_t setting : settings_of(op)) note << ' ' << setting;
  metadata[std::string(kKeyPrefix) + nodes.back().outputs[0]] = note.str();
}

void join_spelled_out(Body& body, Metadata& metadata) {
  Constants constants;
  for (size_t index = 0; index < body.nodes.size(); ++index) {
    const Node& node = body.nodes[index];
    if (node.outputs.empty()) continue;
    if (const auto value = node.attributes.find("value"); value != node.attributes.end()) {
      if (const auto* tensor = std::get_if<Tensor>(&value->second)) {
        constants.emplace(node.outputs[0], *tensor);
      }
    } else if (const auto note = metadata.extract(std::string(kKeyPrefix) + node.outputs[0])) {
      join(std::span(body.nodes).first(index + 1), note.mapped(), constants);
    }
  }
}

Rules spelled_out_rules() { return {{kOp, detection_output}}; }

}  // namespace lamina::onnx
