#include "formats/tensorflow/functions.h"

#include <unordered_map>

#include "core/error.h"
#include "formats/tensorflow/links.h"

namespace lamina::tensorflow {
namespace {

// A small file may call its functions without end.
constexpr size_t kMaxInlinedBytes = size_t{1} << 27;

const Function* callee(const Node& node, const Functions& functions) {
  const auto* named = find_attribute<std::string>(node, "f");
  const bool is_call = named != nullptr && node.op.ends_with("PartitionedCall");
  const auto found = functions.find(is_call ? *named : node.op);
  return found == functions.end() ? nullptr : &found->second;
}

// "node:output:1" as the graph spells it. Few ops have more than one kind of output.
std::string numbered(const std::string& tensor) {
  static const std::map<std::string, std::string> kLaterKinds{
      {"batch_mean", "1"},      {"batch_variance", "2"},  {"reserve_space_1", "3"},
      {"reserve_space_2", "4"}, {"reserve_space_3", "5"}, {"output_true", "1"},
      {"value_index", "1"}};
  const size_t first = tensor.find(':');
  const size_t last = tensor.rfind(':');
  if (first == last) return tensor.substr(0, first);
  const auto later = kLaterKinds.find(tensor.substr(first + 1, last - first - 1));
  return tensor_name(tensor.substr(0, first + 1) +
                     (later == kLaterKinds.end() ? tensor.substr(last + 1) : later->second));
}

size_t bytes_of(const Node& node) {
  size_t bytes = sizeof(Node) + node.name.size() + node.op.size();
  for (const auto& [name, value] : node.attributes) {
    bytes += name.size() + sizeof(value) +
             std::visit(
                 [](const auto& held) -> size_t {
                   if constexpr (requires { held.capacity(); })
                     return held.size() * sizeof(held[0]);
                   return 0;
                 },
                 value);
  }
  return bytes;
}

class Inliner {
 public:
  // Turns `call` into an IdentityN, and returns the nodes that it then reads.
  std::vector<Node> expand(Node& call, const Function& function) {
    std::erase_if(call.inputs, is_control);
    if (call.inputs.size() != function.arguments.size()) {
      fail("it has {} inputs, expected {}", call.inputs.size(), function.arguments.size());
    }
    std::unordered_map<std::string, std::string> arguments;
    for (size_t index = 0; index < call.inputs.size(); ++index) {
      spend(function.arguments[index].size());
      arguments[function.arguments[index]] = call.inputs[index];
    }
    const auto rename = [&](std::string& input) {
      const auto argument = arguments.find(is_control(input) ? input.substr(1) : input);
      if (is_control(input)) {
        input = "^" + (argument != arguments.end() ? node_name(argument->second)
                                                   : call.name + "/" + input.substr(1));
      } else {
        input = argument != arguments.end() ? argument->second : call.name + "/" + numbered(input);
      }
      spend(input.size());
    };
    std::vector<Node> nodes = function.nodes;
    Names results = function.results;
    for (Node& node : nodes) {
      results.push_back("^" + node.name);  // so that none counts as an output of the graph
      node.name = call.name + "/" + node.name;
      spend(bytes_of(node));
      std::ranges::for_each(node.inputs, rename);
    }
    std::ranges::for_each(results, rename);
    call = {.name = call.name, .op = "IdentityN", .inputs = std::move(results)};
    return nodes;
  }

 private:
  void spend(size_t bytes) {
    spent_ += sizeof(std::string) + bytes;
    if (spent_ > kMaxInlinedBytes) fail("the graph's functions call one another too often");
  }

  size_t spent_ = 0;
};

}  // namespace

void inline_calls(std::vector<Node>& nodes, const Functions& functions) {
  Inliner inliner;
  for (size_t index = 0; index < nodes.size(); ++index) {
    const Function* function = callee(nodes[index], functions);
    if (function == nullptr) continue;
    constexpr size_t kShown = 200;  // of a name that recursion has grown
    std::vector<Node> inner = with_context(describe(nodes[index]).substr(0, kShown),
                                           [&] { return inliner.expand(nodes[index], *function); });
    std::ranges::move(inner, std::back_inserter(nodes));
  }
}

}  // namespace lamina::tensorflow
