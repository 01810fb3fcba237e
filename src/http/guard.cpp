#include "http/guard.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>

namespace lamina::http {
namespace {

// The time that it takes does not tell how much of a guess was right.
bool has_token(const Request& request, std::string_view token) {
  constexpr std::string_view kScheme = "Bearer ";
  std::string_view given = request.header("Authorization").value_or("");
  if (token.empty() || !given.starts_with(kScheme)) return false;
  given.remove_prefix(kScheme.size());
  size_t difference = given.size() ^ token.size();
  for (size_t i = 0; i < given.size(); ++i) {
    difference |= static_cast<uint8_t>(given[i] ^ token[i % token.size()]);
  }
  return difference == 0;
}

// Another site can point a name of its own at this machine, but not a number.
bool is_known(const std::string& host, const Access& access) {
  in6_addr address{};
  const auto is_host = [&](const std::string& name) { return parse_authority(name).host == host; };
  return host == "localhost" || inet_pton(AF_INET, host.c_str(), &address) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &address) == 1 ||
         std::ranges::any_of(access.names, is_host);
}

bool is_from_another_site(const Request& request, const std::string& host) {
  if (const auto origin = request.header("Origin")) {
    return *origin != "http://" + host && *origin != "https://" + host;
  }
  // Pictures and scripts are fetched with no Origin. Following a link is welcome.
  const std::string_view site = request.header("Sec-Fetch-Site").value_or("none");
  return site != "none" && site != "same-origin" &&
         (request.method != "GET" || request.header("Sec-Fetch-Mode") != "navigate");
}

}  // namespace

void admit(const Request& request, const Access& access) {
  const std::string host(request.header("Host").value_or("localhost"));
  if (is_from_another_site(request, host)) {
    throw Refusal(403, "requests from the pages of other sites are refused");
  }
  if (has_token(request, access.token)) return;
  if (!access.token.empty() && !(access.is_public && access.is_public(request))) {
    throw Refusal(401, request.header("Authorization")
                           ? "the token is not this server's"
                           : "this needs the server's token, as 'Authorization: Bearer TOKEN'");
  }
  if (!is_known(parse_authority(host).host, access)) {
    throw Refusal(403, fmt::format("the name '{}' is not this server's: see --allow-host", host));
  }
}

}  // namespace lamina::http
