#include "image/inputs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/ending.h"
#include "core/error.h"
#include "formats/npy.h"
#include "image/batch.h"

namespace lamina {
namespace {

struct Argument {
  const TensorInfo* input = nullptr;  // unless the file comes without a name
  std::filesystem::path file;
};

std::string list_names(const std::vector<TensorInfo>& inputs) {
  std::vector<std::string_view> names(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) names[i] = inputs[i].name;
  return fmt::format("'{}'", fmt::join(names, "', '"));
}

// Both a name and a path may hold an equals sign.
Argument split(const std::string& text, const std::vector<TensorInfo>& inputs) {
  for (const TensorInfo& input : inputs) {
    if (text.starts_with(input.name + '=')) return {&input, text.substr(input.name.size() + 1)};
  }
  std::error_code error;
  const size_t equals = text.find('=');
  if (equals != std::string::npos && text.ends_with(".npy") &&
      !std::filesystem::exists(text, error)) {
    fail("the model has no input '{}'; it has {}", text.substr(0, equals), list_names(inputs));
  }
  if (ending_of(text) == ".caffemodel" || ending_of(text) == ".prototxt") {
    fail(
        "{} is part of a model, not an input: give the .prototxt as the model, and the .caffemodel "
        "with --weights",
        text);
  }
  return {nullptr, text};
}

// Gives the one input that no argument names to the files that come without a name.
void name_the_rest(std::vector<Argument>& arguments, const std::vector<TensorInfo>& inputs) {
  std::vector<const TensorInfo*> left;
  for (const TensorInfo& input : inputs) {
    const auto names_it = [&](const Argument& argument) { return argument.input == &input; };
    if (std::none_of(arguments.begin(), arguments.end(), names_it)) left.push_back(&input);
  }
  for (Argument& argument : arguments) {
    if (argument.input != nullptr) continue;
    if (left.size() != 1) {
      fail("cannot tell which input {} is for; give NAME=FILE once for each of {}",
           argument.file.string(), list_names(inputs));
    }
    argument.input = left.front();
  }
}

}  // namespace

Inputs parse_inputs(const Session& session, const std::vector<std::string>& arguments) {
  std::vector<Argument> named;
  named.reserve(arguments.size());
  for (const std::string& text : arguments) named.push_back(split(text, session.inputs()));
  name_the_rest(named, session.inputs());

  Inputs inputs;
  for (const auto& [input, file] : named) {
    const bool is_tensor = ending_of(file) == ".npy";
    const bool has_pictures = !inputs.pictures.empty() && inputs.picture_input.name == input->name;
    if (inputs.tensors.contains(input->name) || (is_tensor && has_pictures)) {
      fail("{} is a second value for input '{}'", file.string(), input->name);
    }
    if (is_tensor) {
      inputs.tensors.emplace(input->name, read_npy(file));
      inputs.tensor_files.push_back(file);
    } else if (has_pictures || inputs.pictures.empty()) {
      inputs.picture_input = *input;
      inputs.pictures.push_back(file);
    } else {
      fail("only one input can take pictures; give '{}' a .npy file", input->name);
    }
  }
  return inputs;
}

TensorMap load_inputs(const Session& session, const std::vector<std::string>& arguments,
                      const PreprocessOptions& preprocess) {
  Inputs inputs = parse_inputs(session, arguments);
  if (!inputs.pictures.empty()) {
    const TensorInfo& input = inputs.picture_input;
    const Preprocessor preprocessor(session.info(), input, preprocess);
    std::vector<Tensor> pictures;
    pictures.reserve(inputs.pictures.size());
    for (const auto& path : inputs.pictures) pictures.push_back(preprocessor.load(path));
    inputs.tensors[input.name] =
        stack(pictures, std::max<int64_t>(input.shape[0], std::ssize(pictures)));
  }
  return inputs.tensors;
}

}  // namespace lamina
