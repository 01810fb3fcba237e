#include "formats/onnx/functions.h"

#include <set>

#include "core/error.h"

namespace lamina::onnx {
namespace {

// A few nested functions can describe more than any machine holds.
constexpr size_t kMaxInlinedBytes = size_t{1} << 28;

// The model's own graph, or one call of a function.
struct Scope {
  int64_t opset = 0;
  std::string prefix;
  std::map<std::string, std::string> arguments;
  Attributes attributes;

  Names rename(Names names) const {
    for (std::string& name : names) {
      if (name.empty()) continue;
      const auto argument = arguments.find(name);
      name = argument != arguments.end() ? argument->second : prefix + name;
    }
    return names;
  }

  Attributes resolve(const Attributes& written) const {
    Attributes resolved;
    for (const auto& [name, value] : written) {
      const auto* reference = std::get_if<CallerAttribute>(&value);
      if (reference == nullptr) {
        resolved.emplace(name, value);
      } else if (const auto given = attributes.find(reference->name); given != attributes.end()) {
        resolved.emplace(name, given->second);
      }
    }
    return resolved;
  }
};

size_t footprint(const Node& node) {
  size_t bytes = sizeof(Node) + node.name.size() + node.op.size();
  for (const Names* names : {&node.inputs, &node.outputs}) {
    for (const std::string& name : *names) bytes += sizeof(std::string) + name.size();
  }
  for (const auto& [name, value] : node.attributes) {
    bytes += sizeof(Attributes::value_type) + name.size();
    std::visit(
        [&]<class T>(const T& held) {
          if constexpr (requires { typename T::value_type; }) {
            bytes += held.size() * sizeof(typename T::value_type);
          }
        },
        value);
  }
  return bytes;
}

class Inliner {
 public:
  explicit Inliner(const Functions& functions) : functions_(functions) {}

  Body expand(const Body& body, const Scope& scope, int depth) {
    if (depth > kMaxNesting) fail("functions nest more than {} deep", kMaxNesting);
    Body result{body.attribute, {}, scope.rename(body.outputs)};
    for (const Node& written : body.nodes) {
      Node node{scope.prefix + written.name,
                written.op,
                scope.opset,
                scope.rename(written.inputs),
                scope.rename(written.outputs),
                scope.resolve(written.attributes)};
      if (!scope.prefix.empty()) charge(node);
      for (const Body& branch : written.branches) {
        node.branches.push_back(expand(branch, scope, depth + 1));
      }
      if (const auto function = functions_.find(node.op); function != functions_.end()) {
        append_call(node, function->second, depth, result.nodes);
      } else {
        result.nodes.push_back(std::move(node));
      }
    }
    return result;
  }

 private:
  void charge(const Node& copied) {
    bytes_ += footprint(copied);
    if (bytes_ > kMaxInlinedBytes) {
      fail("the model's functions expand to more than {} MiB of nodes", kMaxInlinedBytes >> 20);
    }
  }

  void append_call(const Node& call, const Function& function, int depth, std::vector<Node>& out) {
    if (call.inputs.size() > function.inputs.size() ||
        call.outputs.size() > function.body.outputs.size()) {
      fail("layer '{}' has more inputs or outputs than function {}", call.name, call.op);
    }
    charge({.inputs = function.inputs,
            .outputs = function.body.outputs,
            .attributes = function.defaults});
    Scope scope{function.opset, call.name + "/", {}, call.attributes};
    if (!prefixes_.insert(scope.prefix).second) {
      scope.prefix = fmt::format("{}#{}/", call.name, prefixes_.size());
      prefixes_.insert(scope.prefix);
    }
    scope.attributes.insert(function.defaults.begin(), function.defaults.end());
    for (size_t index = 0; index < function.inputs.size(); ++index) {
      scope.arguments[function.inputs[index]] =
          index < call.inputs.size() ? call.inputs[index] : "";
    }
    for (size_t index = 0; index < call.outputs.size(); ++index) {
      if (call.outputs[index].empty()) continue;
      scope.arguments.emplace(function.body.outputs[index], call.outputs[index]);
    }
    Body body = expand(function.body, scope, depth + 1);
    std::move(body.nodes.begin(), body.nodes.end(), std::back_inserter(out));
    // A function may return one of its inputs, or one tensor twice.
    for (size_t index = 0; index < call.outputs.size(); ++index) {
      if (body.outputs[index] == call.outputs[index]) continue;
      out.push_back(
          {call.name, "Identity", call.opset, {body.outputs[index]}, {call.outputs[index]}});
    }
  }

  const Functions& functions_;
  std::set<std::string> prefixes_;
  size_t bytes_ = 0;
};

}  // namespace

Body inline_functions(const Body& body, int64_t opset, const Functions& functions) {
  return Inliner(functions).expand(body, Scope{opset}, 0);
}

}  // namespace lamina::onnx
