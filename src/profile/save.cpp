#include "core/error.h"
#include "core/replace_file.h"
#include "profile/compare.h"
#include "profile/export.h"
#include "profile/html.h"

namespace lamina {
namespace {

namespace fs = std::filesystem;

std::string ending_of(const fs::path& path) {
  return path.string().ends_with(".trace.json") ? ".trace.json" : path.extension().string();
}

using Form = std::string (*)(const Profile&);

Form form_of(const fs::path& path) {
  const std::string ending = ending_of(path);
  if (ending == ".json") return to_json;
  if (ending == ".csv") return to_csv;
  if (ending == ".md") return to_markdown;
  if (ending == ".html") return html_report;
  if (ending == ".trace.json") return to_trace;
  fail("cannot save {}: expected the ending .json, .csv, .md, .html or .trace.json, got '{}'",
       path.string(), ending);
}

std::string in_form_of(const fs::path& path, const Comparison& comparison) {
  const std::string ending = ending_of(path);
  if (ending == ".json") return to_json(comparison);
  if (ending == ".csv") return to_csv(comparison);
  if (ending == ".md") return to_markdown(report(comparison, true));
  if (ending == ".html") return html_report(comparison);
  fail("cannot save {}: expected the ending .json, .csv, .md or .html for a comparison, got '{}'",
       path.string(), ending);
}

}  // namespace

void check_destination(const fs::path& path) {
  form_of(path);
  check_replaceable(path);
}

void save(const Profile& profile, const fs::path& path) {
  replace_file(path, form_of(path)(profile));
}

void save(const std::vector<Profile>& profiles, const fs::path& path) {
  const std::string ending = ending_of(path);
  if (profiles.size() == 1) return save(profiles.front(), path);
  if (ending == ".json") return replace_file(path, to_json(profiles));
  const std::string stem = path.string().substr(0, path.string().size() - ending.size());
  for (size_t i = 0; i < profiles.size(); ++i) {
    save(profiles[i], fmt::format("{}.{}{}", stem, i + 1, ending));
  }
}

void save(const Comparison& comparison, const fs::path& path) {
  replace_file(path, in_form_of(path, comparison));
}

}  // namespace lamina
