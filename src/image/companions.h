#pragma once

#include <map>

#include "image/recipe.h"

// The files that lie beside a trained model and bear its name, so that it runs with no options:
// NAME.labels.txt, NAME.preprocess.json and, for a mean picture, NAME.mean.npy.
namespace lamina {

// `model` is the file that holds the weights. Without labels, no file is written for them.
void write_companions(const std::filesystem::path& model, const Recipe& recipe,
                      const std::vector<std::string>& labels);

// The same as entries of an ONNX file's metadata, which then come before any files.
std::map<std::string, std::string> companion_metadata(const std::optional<Recipe>& recipe,
                                                      const std::vector<std::string>& labels);

std::optional<Recipe> read_companion_recipe(const NetworkInfo& network);
std::vector<std::string> read_companion_labels(const NetworkInfo& network);  // or none

}  // namespace lamina
