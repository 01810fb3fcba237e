#pragma once

#include "train/data/dataset.h"

namespace lamina::train {

// Pictures in one sub-folder for each class, or in a list as Caffe's ImageData takes. A label is
// an index into `names`.
struct ClassFolders {
  std::vector<std::string> names;
  std::vector<LabelledFile> files;
  int64_t passed_over = 0;  // files that are neither hidden nor named like a picture
};

// Throws unless there are two classes or more, each with a picture.
ClassFolders read_class_folders(const std::filesystem::path& folder);

// The pictures of another folder, whose classes must be among `names`.
std::vector<LabelledFile> read_class_folders(const std::filesystem::path& folder,
                                             const std::vector<std::string>& names);

// Those directly in the folder, sorted.
std::vector<std::filesystem::path> pictures_in(const std::filesystem::path& folder);

// Moves a share of each class out of `classes`, which keeps at least one picture of each.
std::vector<LabelledFile> hold_out(ClassFolders& classes, double share, uint64_t seed);

}  // namespace lamina::train
