#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "image/picture.h"
#include "runtime/session.h"

namespace lamina {

// Saves tensors and pictures directly inside one folder, whatever their names hold. No two get the
// same file, even where the file system ignores case.
class OutputFolder {
 public:
  using Files = std::map<std::string, std::filesystem::path>;

  // Creates the folder. None of `sources` will be overwritten.
  OutputFolder(std::filesystem::path folder, std::vector<std::filesystem::path> sources);

  // Returns each tensor's file, which is named after `prefix` and the tensor.
  Files save(const std::string& prefix, const NamedTensors& tensors);
  std::filesystem::path save(const std::string& name, const Picture& picture);

 private:
  std::filesystem::path claim(const std::string& stem, const std::string& ending);

  std::filesystem::path folder_;
  std::vector<std::filesystem::path> sources_;
  std::map<std::string, int> claims_;  // by the first choice of name, in lower case
};

}  // namespace lamina
