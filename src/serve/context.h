#pragma once

#include "backends/cpu/topology.h"
#include "serve/allowance.h"
#include "serve/limits.h"
#include "serve/root.h"
#include "serve/serve.h"
#include "serve/services.h"
#include "serve/turns.h"

namespace lamina::serve {

// All that requests share.
struct Context {
  ServeOptions options;
  Root root{options.root};
  Turns decoding{cpu::available_cpus()};
  Allowance waiting{kMaxWaitingBytes};
  Services services;

  // A turn, if the text is long enough to take much memory as JSON.
  std::unique_lock<Turns> turn_to_parse(std::string_view text) {
    constexpr size_t kShort = 256 << 10;
    return text.size() > kShort ? std::unique_lock(decoding) : std::unique_lock<Turns>();
  }
};

}  // namespace lamina::serve
