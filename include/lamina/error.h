#pragma once

#include <stdexcept>

namespace lamina {

// Every refusal. The message names the file or layer, what came and what was expected.
class [[gnu::visibility("default")]] Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace lamina
