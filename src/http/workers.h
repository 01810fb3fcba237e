#pragma once

#include "http/server.h"

namespace lamina::http {

// A handler that runs `answer`, which may block, on threads that it starts as needed. When `queue`
// requests are waiting for one, the next gets 503. The threads end with the last copy of the
// handler.
Handler on_workers(int threads, size_t queue, std::function<Response(const Request&)> answer);

}  // namespace lamina::http
