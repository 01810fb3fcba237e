#include <charconv>

#include "core/error.h"
#include "core/mapped_file.h"
#include "image/labels.h"
#include "train/data/dataset.h"

namespace lamina::train {
namespace {

class Files final : public Dataset {
 public:
  explicit Files(std::vector<LabelledFile> files) : files_(std::move(files)) {}

  int64_t size() const override { return std::ssize(files_); }
  std::string describe(int64_t index) const override { return files_[index].path.string(); }

  Example read(int64_t index) const override {
    const auto file = MappedFile::open(files_[index].path);
    return {with_context(describe(index), [&] { return decode_picture(file->bytes()); }),
            files_[index].label};
  }

 private:
  std::vector<LabelledFile> files_;
};

// A path may hold spaces, so the label is the last word.
LabelledFile parse_line(const std::string& line, const std::string& root) {
  const size_t gap = line.find_last_of(" \t");
  const char* const end = line.data() + line.size();
  int32_t label = 0;
  const auto parsed = std::from_chars(line.data() + (gap + 1), end, label);
  if (gap == std::string::npos || parsed.ec != std::errc{} || parsed.ptr != end) {
    fail("the line '{}' is not a path, a space and a whole number", line);
  }
  return {root + line.substr(0, line.find_last_not_of(" \t", gap) + 1), label};
}

}  // namespace

std::shared_ptr<const Dataset> open_files(std::vector<LabelledFile> files) {
  return std::make_shared<Files>(std::move(files));
}

std::vector<LabelledFile> read_file_list(const std::filesystem::path& list,
                                         const std::string& root) {
  std::vector<LabelledFile> files;
  for (const std::string& line : read_lines(list)) {
    files.push_back(with_context(list.string(), [&] { return parse_line(line, root); }));
  }
  if (files.empty()) fail("{} lists no picture", list.string());
  return files;
}

}  // namespace lamina::train
