#pragma once

#include <filesystem>
#include <optional>

// Files that people give by mistake. Each is refused with what it is and what to do.
namespace lamina {

// Throws if the model or its weights are swapped, empty, a folder, or of a format that is known and
// not read. It leaves a file that is not there to its reader.
void refuse_wrong_files(const std::filesystem::path& model,
                        const std::optional<std::filesystem::path>& weights);

}  // namespace lamina
