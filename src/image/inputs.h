#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "image/preprocess_options.h"
#include "runtime/session.h"

// A command's INPUT arguments: pictures, NAME=FILE.npy, or a bare FILE.npy where only one input
// is left for it.
namespace lamina {

struct Inputs {
  TensorMap tensors;
  std::vector<std::filesystem::path> tensor_files;
  std::vector<std::filesystem::path> pictures;  // not read yet
  TensorInfo picture_input;                     // the input that the pictures feed, if any
};

Inputs parse_inputs(const Session& session, const std::vector<std::string>& arguments);

// The tensors of one run; an input that no argument feeds is left out. The pictures form one batch,
// and are repeated to fill a larger one that the model or --batch fixes.
TensorMap load_inputs(const Session& session, const std::vector<std::string>& arguments,
                      const PreprocessOptions& preprocess = {});

}  // namespace lamina
