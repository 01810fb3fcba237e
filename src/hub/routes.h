#pragma once

#include "http/message.h"
#include "hub/store.h"

namespace lamina::hub {

// Answers a request for a page, a download or the API.
http::Response route(Store& store, const http::Request& request);

// JSON for the API, and a page for the rest.
http::Response error_response(const http::Request& request, int status, std::string_view message);

}  // namespace lamina::hub
