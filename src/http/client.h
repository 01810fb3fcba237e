#pragma once

#include <chrono>

#include "http/message.h"

namespace lamina::http {

struct Call {
  std::string method = "GET";
  std::string url;  // "http://host:port/path?query"
  Fields headers;
  std::string body;
  std::chrono::milliseconds timeout{120'000};  // for all that follows looking up the name
  size_t max_answer_bytes = 256 << 20;
};

// Returns the answer, whatever its status; throws if there is none. Follows no redirection.
Response fetch(Call call);

}  // namespace lamina::http
