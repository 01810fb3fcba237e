#pragma once

#include "serve/services.h"

namespace lamina::serve {

// In Prometheus's text format.
std::string metrics(const Services& services);

}  // namespace lamina::serve
