#include "http/routes.h"

#include "profile/text.h"

namespace lamina::http {

void refuse_route(const std::vector<std::string>& other_methods) {
  if (other_methods.empty()) throw Refusal(404, "there is nothing at this address");
  throw Refusal(405, "expected " + join(other_methods, " or "), {{"Allow", join(other_methods)}});
}

}  // namespace lamina::http
