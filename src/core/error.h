#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

#include "lamina/error.h"

namespace lamina {

// A refusal that may not recur, so a server answers it otherwise.
class [[gnu::visibility("default")]] OutOfMemory : public Error {
 public:
  using Error::Error;
};

// Throws the same kind of error, with "context: " before its message.
[[noreturn]] inline void fail_within(std::string_view context, const Error& error) {
  const std::string message = std::string(context) + ": " + error.what();
  if (dynamic_cast<const OutOfMemory*>(&error) != nullptr) throw OutOfMemory(message);
  throw Error(message);
}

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
    fail_within(context, error);
  }
}

}  // namespace lamina
