#pragma once

#include <algorithm>

#include "http/server.h"

namespace lamina::http {

// An entry of a table of routes. "*" in the path stands for any segment.
template <class Action>
struct Route {
  std::string_view method;
  std::vector<std::string_view> path;
  Action action;
};

// Throws a Refusal: 405 if there are other methods at the address, or else 404.
[[noreturn]] void refuse_route(const std::vector<std::string>& other_methods);

template <class Action>
const Action& find_route(const std::vector<Route<Action>>& routes, const Request& request) {
  const auto fits = [](std::string_view pattern, std::string_view segment) {
    return pattern == "*" || pattern == segment;
  };
  std::vector<std::string> methods;
  for (const Route<Action>& route : routes) {
    if (!std::ranges::equal(route.path, request.path, fits)) continue;
    if (route.method == request.method) return route.action;
    methods.emplace_back(route.method);
  }
  refuse_route(methods);
}

}  // namespace lamina::http
