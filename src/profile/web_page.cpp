#include "profile/web_page.h"

#include <fmt/core.h>

#include <functional>

#include "profile/text.h"

namespace lamina {
namespace {

constexpr std::string_view kDocument = R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src {source}; style-src {source} 'unsafe-inline'; img-src data:; connect-src {source}; form-action {source}; base-uri 'none'">
<title>{title} · Lamina</title>
<link rel="icon" href="data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E%3Cpath d='M2 3h12M2 8h8M2 13h4' stroke='%234263eb' stroke-width='3' stroke-linecap='round'/%3E%3C/svg%3E">
{styles}</head>
<body data-view="{view}">
<noscript>{without_scripts}</noscript>
<script id="data" type="application/json">{data}</script>
{scripts}</body>
</html>
)";

// JSON has "<" only inside strings, where it could otherwise end the script element.
std::string inert(std::string_view json) {
  std::string text;
  text.reserve(json.size());
  for (const char c : json) {
    if (c == '<') {
      text += "\\u003c";
    } else {
      text += c;
    }
  }
  return text;
}

using Include = std::function<std::string(const std::string& name, bool is_style)>;

std::string document(const WebPage& page, std::string_view source, const Include& include) {
  std::vector<std::string> files{"style.css",  "chart-licence.js", "chart.js",
                                 "base.js",    "table.js",         "charts.js",
                                 "network.js", "report.js",        "comparison.js"};
  files.insert(files.end(), page.files.begin(), page.files.end());
  std::string styles;
  std::string scripts;
  for (const std::string& name : files) {
    const bool is_style = name.ends_with(".css");
    (is_style ? styles : scripts) += include(name, is_style) + '\n';
  }
  return fmt::format(kDocument, fmt::arg("source", source),
                     fmt::arg("title", escape_html(printable(page.title))),
                     fmt::arg("styles", styles), fmt::arg("view", page.view),
                     fmt::arg("without_scripts", page.without_scripts),
                     fmt::arg("data", inert(page.data)), fmt::arg("scripts", scripts));
}

}  // namespace

std::string self_contained(const WebPage& page) {
  return document(page, "'unsafe-inline'", [](const std::string& name, bool is_style) {
    return fmt::format("<{0}>\n{1}</{0}>", is_style ? "style" : "script", web_file(name));
  });
}

std::string linked(const WebPage& page, std::string_view folder) {
  return document(page, "'self'", [&](const std::string& name, bool is_style) {
    const size_t version = std::hash<std::string_view>{}(web_file(name));
    const std::string address = fmt::format("{}{}?{:x}", folder, name, version);
    return is_style ? fmt::format(R"(<link rel="stylesheet" href="{}">)", address)
                    : fmt::format(R"(<script src="{}"></script>)", address);
  });
}

std::string escape_html(std::string_view text) {
  std::string html;
  for (const char& c : text) {
    html += c == '&'   ? "&amp;"
            : c == '<' ? "&lt;"
            : c == '>' ? "&gt;"
            : c == '"' ? "&quot;"
                       : std::string_view(&c, 1);
  }
  return html;
}

}  // namespace lamina
