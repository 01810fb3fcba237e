#pragma once

#include <string>
#include <string_view>
#include <vector>

// A page is data, and the scripts of web/ that draw it. Users' text reaches it only as data.
namespace lamina {

// A file of web/, or "chart.js". Empty if there is none of that name.
std::string_view web_file(std::string_view name);

struct WebPage {
  std::string title;
  std::string view;                // the function among the scripts' `views` that draws it
  std::string data;                // JSON, its argument
  std::vector<std::string> files;  // beyond those that every page has
  std::string without_scripts;     // HTML for a browser that runs none
};

// One file that may load nothing else.
std::string self_contained(const WebPage& page);

// Refers to the files at `folder`, as in "/web/". Their addresses change when they do.
std::string linked(const WebPage& page, std::string_view folder);

// Text as it may stand in an element, or in an attribute with double quotes.
std::string escape_html(std::string_view text);

}  // namespace lamina
