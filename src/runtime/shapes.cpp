#include "runtime/shapes.h"

#include <array>

#include "core/error.h"
#include "graph/counted.h"

namespace lamina {
namespace {

bool has_free_dim(const Shape& shape) {
  return std::find(shape.begin(), shape.end(), kFreeDim) != shape.end();
}

bool is_instance(const Shape& declared, const Shape& shape) {
  return std::equal(declared.begin(), declared.end(), shape.begin(), shape.end(),
                    [](int64_t open, int64_t dim) { return open == kFreeDim || open == dim; });
}

std::string describe_mismatch(const TensorInfo& declared, const Shape& shape) {
  return fmt::format("input '{}' has shape {}, but the model declares {}", declared.name,
                     to_string(shape), to_string(declared.shape));
}

// An input with no stated shape is declared with free dimensions only, and may have any rank.
void check_rank(const TensorInfo& declared, const Shape& shape) {
  const size_t rank = declared.shape.size();
  const bool is_unstated = rank > 0 && declared.shape == Shape(rank, kFreeDim);
  if (shape.size() != rank && !is_unstated) fail("{}", describe_mismatch(declared, shape));
}

// Values to try for the free dimensions.
struct Trial {
  int64_t batch;
  int64_t channels;  // the second or last axis of a picture whose other axes are free too
  int64_t size;
};

std::vector<Shape> trial_shapes(const std::vector<TensorInfo>& inputs, const Trial& trial) {
  std::vector<Shape> shapes;
  for (const TensorInfo& input : inputs) {
    Shape& shape = shapes.emplace_back(input.shape);
    const bool channels_last = shape.size() == 4 && shape[3] != kFreeDim && shape[2] == kFreeDim;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != kFreeDim) continue;
      const bool is_channels = axis == 1 && shape.size() == 4 && !channels_last;
      shape[axis] = axis == 0 ? trial.batch : is_channels ? trial.channels : trial.size;
    }
  }
  return shapes;
}

// With nothing to compare with, no dimension is known to be fixed.
void free_differences(std::vector<TensorInfo>& outputs, const std::vector<TensorInfo>& others) {
  for (size_t index = 0; index < outputs.size(); ++index) {
    Shape& shape = outputs[index].shape;
    const bool comparable = index < others.size() && others[index].shape.size() == shape.size();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!comparable || others[index].shape[axis] != shape[axis]) shape[axis] = kFreeDim;
    }
  }
}

}  // namespace

void check_input_name(const std::vector<TensorInfo>& inputs, const std::string& name) {
  const auto is_named = [&](const TensorInfo& input) { return input.name == name; };
  if (std::any_of(inputs.begin(), inputs.end(), is_named)) return;
  std::string names;
  for (const TensorInfo& input : inputs) {
    names += fmt::format("{}'{}'", names.empty() ? "" : ", ", input.name);
  }
  fail("the model has no input '{}'; it has {}", name, names.empty() ? "none" : names);
}

std::vector<TensorInfo> apply_options(std::vector<TensorInfo> inputs, const LoadOptions& options) {
  for (const auto& [name, shape] : options.shapes) {
    check_input_name(inputs, name);
    if (std::any_of(shape.begin(), shape.end(), [](int64_t dim) { return dim < 1; })) {
      fail("the shape given for input '{}' is {}, expected dimensions of 1 or more", name,
           to_string(shape));
    }
  }
  for (TensorInfo& input : inputs) {
    if (const auto given = options.shapes.find(input.name); given != options.shapes.end()) {
      check_rank(input, given->second);
      input.shape = given->second;
    }
    if (options.batch && !input.shape.empty()) input.shape[0] = *options.batch;
  }
  return inputs;
}

std::vector<Shape> settle_shapes(const std::vector<TensorInfo>& inputs, const InputShapes& given) {
  for (const auto& [name, shape] : given) check_input_name(inputs, name);
  std::vector<Shape> shapes;
  for (const TensorInfo& input : inputs) {
    const auto found = given.find(input.name);
    Shape& shape = shapes.emplace_back(found == given.end() ? input.shape : found->second);
    if (!shape.empty() && shape[0] == kFreeDim) shape[0] = 1;
    if (has_free_dim(shape)) {
      fail("input '{0}' has shape {1}; give its free dimensions, for example with --shape {0}={2}",
           input.name, to_string(input.shape), to_string(trial_shapes({input}, {1, 3, 224})[0]));
    }
  }
  return shapes;
}

ImportedGraph build_graph(const Network& network, const std::vector<Shape>& shapes) {
  InputShapes named;
  std::string mismatch;
  for (size_t index = 0; index < shapes.size(); ++index) {
    const TensorInfo& declared = network.info().inputs[index];
    check_rank(declared, shapes[index]);
    named[declared.name] = shapes[index];
    if (mismatch.empty() && !is_instance(declared.shape, shapes[index])) {
      mismatch = describe_mismatch(declared, shapes[index]);
    }
  }
  if (mismatch.empty()) return network.build(named);
  return with_context(mismatch, [&] { return network.build(named); });
}

std::vector<TensorInfo> probe_outputs(const Network& network,
                                      const std::vector<TensorInfo>& inputs) {
  const auto build = [&](const Trial& trial) {
    return visible_outputs(build_graph(network, trial_shapes(inputs, trial)).graph);
  };
  const auto is_open = [](const TensorInfo& input) { return has_free_dim(input.shape); };
  if (std::none_of(inputs.begin(), inputs.end(), is_open)) return build({});

  // A network may allow only some sizes, so try those in common use.
  static constexpr std::array kSizes{224, 512, 64, 256, 299, 227, 384, 640, 128, 96, 48, 32, 28};
  std::vector<std::vector<TensorInfo>> found;
  std::string first_error;
  for (const int64_t channels : {3, 1}) {
    for (const int64_t size : kSizes) {
      if (found.size() == 2) break;
      try {
        found.push_back(build({std::ssize(found) + 1, channels, size}));
      } catch (const Error& error) {
        if (first_error.empty()) first_error = error.what();
      }
    }
    if (!found.empty()) break;
  }
  if (found.empty()) {
    fail("the outputs are unknown until the inputs' free dimensions are given: {}", first_error);
  }
  found.resize(2);
  free_differences(found[0], found[1]);
  return found[0];
}

}  // namespace lamina
