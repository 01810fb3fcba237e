#pragma once

#include "backends/backend.h"

namespace lamina::reference {

// The device "reference": every task runs through `evaluate`, on one thread.
std::shared_ptr<Backend> open();

}  // namespace lamina::reference
