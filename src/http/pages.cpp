#include "http/pages.h"

namespace lamina::http {

Response page(const WebPage& content) {
  return {200,
          kHtml,
          linked(content, "/web/"),
          {{"Content-Security-Policy", "frame-ancestors 'none'"}, {"Cache-Control", "no-cache"}}};
}

Response page_file(const std::string& name) {
  const std::string_view text = web_file(name);
  if (text.empty()) throw Refusal(404, "there is no such file");
  return {200,
          name.ends_with(".css") ? "text/css; charset=utf-8" : "text/javascript; charset=utf-8",
          std::string(text),
          {{"Cache-Control", "max-age=31536000, immutable"}}};
}

}  // namespace lamina::http
