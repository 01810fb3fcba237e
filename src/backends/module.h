#pragma once

#include "backends/backend.h"

// What a back end that is loaded on demand exports. It is built with the program that loads it.
extern "C" [[gnu::visibility("default")]] void lamina_open_module(
    const lamina::BackendOptions& options, std::shared_ptr<lamina::Backend>& backend);
