#pragma once

#include <filesystem>

#include "core/text.h"

namespace lamina {

// With its dot, in lower case.
inline std::string ending_of(const std::filesystem::path& file) {
  return lower_case(file.extension().string());
}

}  // namespace lamina
