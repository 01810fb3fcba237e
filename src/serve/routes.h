#pragma once

#include "http/server.h"
#include "serve/context.h"

namespace lamina::serve {

// The context must outlive the handler.
http::Handler make_handler(Context& context);

// Whether the request needs no token: the page itself, and the probes of the server's health.
bool is_public(const http::Request& request);

// In the form of the API that the request is for.
http::Response error_response(const http::Request& request, int status, std::string_view message);

}  // namespace lamina::serve
