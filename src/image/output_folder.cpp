#include "image/output_folder.h"

#include "core/error.h"
#include "core/replace_file.h"
#include "core/text.h"
#include "formats/npy.h"

namespace lamina {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxStemBytes = 200;

std::string safe_stem(std::string name) {
  if (name.size() > kMaxStemBytes) {
    size_t end = kMaxStemBytes;
    while (end > 0 && (name[end] & 0xc0) == 0x80) --end;  // between characters
    name.resize(end);
  }
  for (char& letter : name) {
    const auto byte = static_cast<uint8_t>(letter);
    if (byte < 0x80 && std::isalnum(byte) == 0 && letter != '.' && letter != '-') letter = '_';
  }
  if (name.empty() || name.front() == '.' || name.front() == '-') return '_' + name;
  return name;
}

}  // namespace

OutputFolder::OutputFolder(fs::path folder, std::vector<fs::path> sources)
    : folder_(std::move(folder)), sources_(std::move(sources)) {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) fail("cannot create the folder {}: {}", folder_.string(), error.message());
}

fs::path OutputFolder::claim(const std::string& stem, const std::string& ending) {
  // No safe stem holds a tilde, so a numbered one clashes with none.
  const int count = ++claims_[lower_case(stem + ending)];
  fs::path path =
      folder_ / (count == 1 ? stem + ending : fmt::format("{}~{}{}", stem, count, ending));
  std::error_code absent;
  const bool is_source = fs::exists(path, absent) &&
                         std::any_of(sources_.begin(), sources_.end(), [&](const fs::path& source) {
                           std::error_code error;
                           return fs::equivalent(source, path, error);
                         });
  return is_source ? claim(stem, ending) : path;
}

OutputFolder::Files OutputFolder::save(const std::string& prefix, const NamedTensors& tensors) {
  Files files;
  for (const bool keeps_name : {true, false}) {  // so that "a/b" cannot take the file of "a_b"
    for (const auto& [name, tensor] : tensors) {
      if ((safe_stem(name) == name) != keeps_name) continue;
      files[name] = claim(safe_stem(prefix + name), ".npy");
      write_npy(files[name], with_numpy_type(tensor));
    }
  }
  return files;
}

fs::path OutputFolder::save(const std::string& name, const Picture& picture) {
  fs::path path = claim(safe_stem(name), ".png");
  replace_file(path, encode_png(picture));
  return path;
}

}  // namespace lamina
