#pragma once

#include "http/server.h"

namespace lamina::http {

// Throws a Refusal unless `access` lets the request in. It reads no body.
void admit(const Request& request, const Access& access);

}  // namespace lamina::http
