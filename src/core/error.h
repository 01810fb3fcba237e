#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

#include "lamina/error.h"

namespace lamina {

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

// Runs `body`, putting "context: " before the message of any Error that it throws.
template <class Body>
decltype(auto) with_context(std::string_view context, Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (const Error& error) {
    fail("{}: {}", context, error.what());
  }
}

}  // namespace lamina
