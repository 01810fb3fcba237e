#pragma once

#include <filesystem>
#include <functional>

namespace lamina {

// Sees each file that MappedFile opens in this process, and throws to refuse it. A model may name
// other files, so a server cannot confine it by checking the paths in requests alone. Set it while
// no other thread opens files.
inline std::function<void(const std::filesystem::path&)> file_guard;

}  // namespace lamina
