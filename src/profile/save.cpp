#include "core/error.h"
#include "core/replace_file.h"
#include "profile/export.h"

namespace lamina {
namespace {

using Form = std::string (*)(const Profile&);

Form form_of(const std::filesystem::path& path) {
  // A trace is another form, so its name must not yield a record.
  const bool is_trace = path.string().ends_with(".trace.json");
  if (path.extension() == ".json" && !is_trace) return to_json;
  if (path.extension() == ".csv") return to_csv;
  fail("cannot save {}: expected the ending .json or .csv, got '{}'", path.string(),
       is_trace ? ".trace.json" : path.extension().string());
}

}  // namespace

void check_destination(const std::filesystem::path& path) {
  form_of(path);
  check_replaceable(path);
}

void save(const Profile& profile, const std::filesystem::path& path) {
  replace_file(path, form_of(path)(profile));
}

}  // namespace lamina
