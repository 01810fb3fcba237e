#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace lamina {

// The folders of the cgroups, of either version, that hold this process and may limit its "cpu" or
// its "memory". `root` stands for "/".
std::vector<std::filesystem::path> cgroup_folders(const std::string& controller,
                                                  const std::filesystem::path& root);

}  // namespace lamina
