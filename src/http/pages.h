#pragma once

#include "http/message.h"
#include "profile/web_page.h"

namespace lamina::http {

inline constexpr const char* kHtml = "text/html; charset=utf-8";

// The page expects `page_file` to answer at /web/NAME.
Response page(const WebPage& content);
Response page_file(const std::string& name);

}  // namespace lamina::http
