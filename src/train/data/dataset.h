#pragma once

#include <filesystem>
#include <memory>

#include "image/picture.h"

namespace lamina::train {

struct Example {
  Picture picture;
  int64_t label = 0;
};

// Labelled pictures, of which there is at least one. Safe to read from several threads.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;
  virtual std::string describe(int64_t index) const = 0;  // for messages
  virtual Example read(int64_t index) const = 0;

  virtual int64_t channels() const { return 3; }  // or 1, where the data says that it is grey
};

struct LabelledFile {
  std::filesystem::path path;
  int64_t label = 0;
};

std::shared_ptr<const Dataset> open_files(std::vector<LabelledFile> files);

// Caffe's ImageData list: a path and a label on each line. `root` is put before each path.
std::vector<LabelledFile> read_file_list(const std::filesystem::path& list,
                                         const std::string& root);

// An LMDB folder of Caffe's records, raw or encoded, in the order of their keys.
std::shared_ptr<const Dataset> open_lmdb(const std::filesystem::path& folder);

}  // namespace lamina::train
