#include "train/data/class_folders.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "core/ending.h"
#include "core/error.h"
#include "train/random.h"

namespace lamina::train {
namespace {

namespace fs = std::filesystem;

// Formats that cannot be decoded are here too, so that they are refused and not passed over.
bool is_picture(const fs::path& path) {
  static constexpr auto kEndings =
      std::to_array<std::string_view>({".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".bmp",
                                       ".gif", ".heic", ".pgm", ".ppm", ".tif", ".tiff"});
  return std::ranges::find(kEndings, ending_of(path)) != kEndings.end();
}

// Sorted, since a file system's own order would make runs differ.
std::vector<fs::directory_entry> visible_entries(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::directory_entry> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with('.') && name != "__MACOSX") entries.push_back(entry);
  }
  if (error) fail("cannot read the folder {}: {}", folder.string(), error.message());
  std::ranges::sort(entries);
  return entries;
}

bool is_folder(const fs::directory_entry& entry) {
  std::error_code ignored;
  return entry.is_directory(ignored);
}

// Links to folders are not followed within a class, since they could form a loop.
void collect(const fs::path& folder, int64_t label, ClassFolders& classes) {
  for (const fs::directory_entry& entry : visible_entries(folder)) {
    if (is_folder(entry) && !entry.is_symlink()) {
      collect(entry, label, classes);
    } else if (is_picture(entry)) {
      classes.files.push_back({entry, label});
    } else {
      ++classes.passed_over;
    }
  }
}

// A list's classes are named by their numbers.
ClassFolders read_list(const fs::path& list) {
  constexpr int64_t kMaxClasses = 1'000'000;
  ClassFolders classes{.files = read_file_list(list, "")};
  for (const auto& [path, label] : classes.files) {
    if (label < 0 || label >= kMaxClasses) {
      fail("{}: {} has class {}, expected 0 to {}", list.string(), path.string(), label,
           kMaxClasses - 1);
    }
    while (std::ssize(classes.names) <= label)
      classes.names.push_back(std::to_string(classes.names.size()));
  }
  return classes;
}

bool is_list(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && !is_picture(path);
}

ClassFolders scan(const fs::path& folder) {
  if (is_list(folder)) return read_list(folder);
  ClassFolders classes;
  for (const fs::directory_entry& entry : visible_entries(folder)) {
    if (!is_folder(entry)) {
      ++classes.passed_over;
      continue;
    }
    const std::string name = entry.path().filename().string();
    if (name.find_first_not_of(" \t") == std::string::npos) {
      fail("the folder '{}' has a blank name, expected that of a class", entry.path().string());
    }
    const size_t before = classes.files.size();
    collect(entry, std::ssize(classes.names), classes);
    if (classes.files.size() == before) fail("{} holds no picture", entry.path().string());
    classes.names.push_back(name);
  }
  return classes;
}

}  // namespace

ClassFolders read_class_folders(const fs::path& folder) {
  const fs::path nested = folder / "train";
  if (std::error_code ignored; fs::is_directory(nested, ignored)) {
    if (std::ranges::count_if(visible_entries(nested), is_folder) > 1) {
      fail("{0} seems to hold the classes: give --data {0}, and --validation for another set",
           nested.string());
    }
  }
  ClassFolders classes = scan(folder);
  if (classes.names.size() < 2) {
    if (is_list(folder)) fail("{} has only class 0, expected at least two", folder.string());
    fail("{} has {} sub-folder, expected one for each of at least two classes", folder.string(),
         classes.names.empty() ? "no" : "only one");
  }
  return classes;
}

std::vector<LabelledFile> read_class_folders(const fs::path& folder,
                                             const std::vector<std::string>& names) {
  ClassFolders classes = scan(folder);
  if (classes.names.empty()) fail("{} has no sub-folder, expected one a class", folder.string());
  std::map<std::string_view, int64_t> labels;
  for (const std::string& name : names) labels.emplace(name, labels.size());
  for (LabelledFile& file : classes.files) {
    const std::string& name = classes.names[file.label];
    const auto found = labels.find(name);
    if (found == labels.end()) {
      fail("{} is not a class of the training pictures", (folder / name).string());
    }
    file.label = found->second;
  }
  return std::move(classes.files);
}

std::vector<fs::path> pictures_in(const fs::path& folder) {
  std::vector<fs::path> pictures;
  for (const fs::directory_entry& entry : visible_entries(folder)) {
    if (!is_folder(entry) && is_picture(entry)) pictures.push_back(entry);
  }
  return pictures;
}

std::vector<LabelledFile> hold_out(ClassFolders& classes, double share, uint64_t seed) {
  std::vector<int64_t> quotas(classes.names.size());
  for (const LabelledFile& file : classes.files) ++quotas[file.label];
  for (int64_t& quota : quotas) {
    quota = std::min<int64_t>(std::max<int64_t>(std::llround(quota * share), share > 0), quota - 1);
  }
  Random(seed, Purpose::split, 0).shuffle(classes.files);
  std::vector<LabelledFile> kept;
  std::vector<LabelledFile> held;
  for (LabelledFile& file : classes.files) {
    (quotas[file.label]-- > 0 ? held : kept).push_back(std::move(file));
  }
  classes.files = std::move(kept);
  return held;
}

}  // namespace lamina::train
