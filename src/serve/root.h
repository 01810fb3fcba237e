#pragma once

#include <filesystem>
#include <optional>
#include <set>

namespace lamina::serve {

// Whether `path` is `folder` or lies below it. Both must be canonical.
bool is_within(const std::filesystem::path& path, const std::filesystem::path& folder);

// The folder that requests may reach. There is one for the process, whose every read it guards.
class Root {
 public:
  // Files that are opened before `confine` are the operator's choice, and stay readable.
  explicit Root(const std::filesystem::path& folder);
  Root(const Root&) = delete;
  Root& operator=(const Root&) = delete;
  ~Root();

  void confine();

  const std::filesystem::path& folder() const { return folder_; }

  // Where a client's path leads, which need not exist. Nothing, or an error, if that is outside.
  std::optional<std::filesystem::path> find(std::string_view path) const;
  std::filesystem::path resolve(std::string_view path) const;

 private:
  std::filesystem::path folder_;
  std::set<std::filesystem::path> chosen_;
};

}  // namespace lamina::serve
