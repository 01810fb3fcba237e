#include "formats/onnx/writer/draft.h"

#include <numeric>

#include "backends/reference/evaluate.h"
#include "core/error.h"

namespace lamina::onnx::writer {
namespace {

template <class Function>
Trace combine(const Trace& a, const Trace& b, const Function& function) {
  Trace result(a.size());
  std::transform(a.begin(), a.end(), b.begin(), result.begin(), function);
  return result;
}

}  // namespace

bool is_fixed(const Trace& trace) { return trace == Trace(trace.size(), trace.front()); }

std::string NamePool::take(const std::string& wanted) {
  std::string name = wanted;
  while (name.empty() || !taken_.insert(name).second) {
    name = fmt::format("{}_{}", wanted, ++suffixes_[wanted]);
  }
  return name;
}

std::string Draft::add(const std::string& op, Names inputs, Attributes attributes, int outputs) {
  while (inputs.back().empty()) inputs.pop_back();
  nodes.push_back(
      {.name = layer, .op = op, .inputs = std::move(inputs), .attributes = std::move(attributes)});
  Names& names = nodes.back().outputs;
  while (std::ssize(names) < outputs) {
    names.push_back(tensor_names.take(fmt::format("{}/{}_output", layer, op)));
  }
  return names.front();
}

std::string Draft::constant(Tensor tensor, const std::string& role) {
  return initializers.emplace_back(tensor_names.take(layer + "/" + role), std::move(tensor)).first;
}

std::string Draft::filled(const TensorType& type, double value) {
  const Tensor values = Tensor::of(type.shape, std::vector(type.size(), value));
  return constant(reference::evaluate(Cast{type.dtype}, {values})[0]);
}

std::string Draft::list(const Integers& values) {
  return constant(Tensor::of({std::ssize(values)}, values));
}

void Draft::note_dimensions(const std::string& tensor, const std::vector<Trace>& dimensions) {
  // Networks have a few sizes for each scale. The limit bounds the search for products.
  constexpr size_t kMaxDimensions = 128;
  for (int64_t axis = 0; axis < std::ssize(dimensions); ++axis) {
    const Trace& size = dimensions[axis];
    if (is_fixed(size) || std::count(size.begin(), size.end(), 0) > 0) continue;
    if (dimensions_.size() < kMaxDimensions) dimensions_.emplace(size, Dimension{tensor, axis});
  }
}

std::optional<Draft::Formula> Draft::as_product(const Trace& number, int most_factors) const {
  if (is_fixed(number)) return Formula{.times = number[0]};
  if (most_factors == 0) return std::nullopt;
  for (const auto& [size, dimension] : dimensions_) {
    if (combine(number, size, std::modulus()) != Trace(size.size(), 0)) continue;
    if (auto formula = as_product(combine(number, size, std::divides()), most_factors - 1)) {
      formula->factors.push_back(dimension);
      return formula;
    }
  }
  return std::nullopt;
}

std::optional<Draft::Formula> Draft::derive(const Trace& number) const {
  constexpr int kMaxFactors = 3;  // batch, height and width
  if (dimensions_.contains(number)) return Formula{{dimensions_.at(number)}};
  if (auto formula = as_product(number, kMaxFactors)) return formula;
  for (const auto& [size, dimension] : dimensions_) {
    const auto other = std::find_if(size.begin(), size.end(),
                                    [first = size[0]](int64_t cells) { return cells != first; }) -
                       size.begin();
    const int64_t rise = number[other] - number[0];
    const int64_t run = size[other] - size[0];
    const int64_t common = run < 0 ? -std::gcd(rise, run) : std::gcd(rise, run);
    Formula line{{dimension}, rise / common, run / common};
    const Trace rest = combine(number, size, [&](int64_t wanted, int64_t cells) {
      return wanted - cells * line.times / line.divisor;
    });
    line.plus = rest[0];
    if (is_fixed(rest) && (line.times == 1 || line.divisor == 1)) return line;
  }
  return std::nullopt;
}

std::string Draft::computed(const Trace& number) {
  if (is_fixed(number)) return list({number[0]});
  const std::optional<Formula> formula = derive(number);
  if (!formula) fail("one of its sizes follows the input's in a way that cannot be written");
  std::string result;
  for (const auto& [tensor, axis] : formula->factors) {
    const std::string size = add("Gather", {add("Shape", {tensor}), list({axis})});
    result = result.empty() ? size : add("Mul", {result, size});
  }
  if (formula->times != 1) result = add("Mul", {result, list({formula->times})});
  if (formula->divisor != 1) result = add("Div", {result, list({formula->divisor})});
  return formula->plus == 0 ? result : add("Add", {result, list({formula->plus})});
}

std::string Draft::computed_list(const std::vector<Trace>& numbers) {
  if (std::all_of(numbers.begin(), numbers.end(), is_fixed)) {
    Integers values;
    for (const Trace& number : numbers) values.push_back(number[0]);
    return list(values);
  }
  Names parts;
  for (const Trace& number : numbers) parts.push_back(computed(number));
  return parts.size() == 1 ? parts[0] : add("Concat", parts, {{"axis", int64_t{0}}});
}

}  // namespace lamina::onnx::writer
