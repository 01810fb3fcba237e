#include "profile/html.h"

#include <fmt/core.h>

#include <algorithm>

#include "profile/export.h"
#include "profile/facts.h"
#include "profile/json.h"
#include "profile/web_page.h"

namespace lamina {
namespace {

using json::Json;

// Findings and a log's notes have places of their own on the page.
Json fact_list(const Profile& profile) {
  Json list = Json::array();
  for (const Facts& facts : {headline(profile), details(profile)}) {
    for (const Fact& fact : facts) {
      const bool is_note = std::ranges::find(profile.notes, fact.text) != profile.notes.end();
      if (fact.text.empty() || fact.label == "Finding" || is_note) continue;
      list.push_back({{"label", fact.label},
                      {"text", printable(fact.text)},
                      {"warning", fact.tone == Tone::warning}});
    }
  }
  return list;
}

std::string title_of(const Profile& profile) {
  return profile.model.name.empty() ? "Profile" : profile.model.name;
}

}  // namespace

std::string view_data(const Profile& profile) {
  return Json{{"record", Json::parse(to_json(profile))},
              {"facts", fact_list(profile)},
              {"csv", to_csv(profile)}}
      .dump();
}

std::string view_data(const Comparison& comparison) {
  return Json{{"comparison", Json::parse(to_json(comparison))}, {"csv", to_csv(comparison)}}.dump();
}

std::string html_report(const Profile& profile) {
  return self_contained({title_of(profile), "report", view_data(profile), {}, to_html(profile)});
}

std::string html_report(const Comparison& comparison) {
  return self_contained(
      {"Comparison", "comparison", view_data(comparison), {}, to_html(report(comparison))});
}

std::string notebook_html(const Profile& profile) {
  return fmt::format(
      R"(<iframe title="Lamina profile" sandbox="allow-scripts allow-downloads" )"
      R"(style="width:100%;height:720px;border:1px solid #8884;border-radius:8px" srcdoc="{}">)"
      "</iframe>\n<details><summary>As plain tables</summary>\n{}</details>\n",
      escape_html(self_contained({title_of(profile), "report", view_data(profile)})),
      to_html(profile));
}

}  // namespace lamina
