#include "hub/push.h"

#include <nlohmann/json.hpp>
#include <thread>

#include "core/error.h"
#include "http/client.h"
#include "profile/export.h"
#include "profile/scrub.h"

namespace lamina::hub {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kAttempts = 4;

// Pushing twice stores once, so asking a busy hub again is safe.
http::Response send(const http::Call& call) {
  for (int attempt = 1;; ++attempt) {
    http::Response response = http::fetch(call);
    if (response.status != 503 || attempt == kAttempts) return response;
    std::this_thread::sleep_for(std::chrono::seconds(attempt));
  }
}

}  // namespace

Pushed push(Profile profile, std::string url, const std::string& token) {
  while (url.ends_with('/')) url.pop_back();
  scrub(profile);
  http::Call call{
      "POST", url + "/api/v1/results", {{"Content-Type", "application/json"}}, to_json(profile)};
  if (!token.empty()) call.headers.emplace_back("Authorization", "Bearer " + token);
  const http::Response response = send(call);
  if (response.status == 401 && token.empty()) fail("{} needs its token: set LAMINA_TOKEN", url);
  try {
    const Json answer = Json::parse(response.body);
    if (response.status / 100 != 2) {
      fail("{} refused it: {}", url, answer.at("error").get<std::string>());
    }
    const Json& result = answer.at("results").at(0);
    const std::string id = result.at("id");
    return {id, url + "/results/" + http::percent_encode(id), result.at("created")};
  } catch (const Json::exception&) {
    fail("{} answered with status {}, but not as a Lamina hub does", url, response.status);
  }
}

std::string to_json(const std::vector<Pushed>& results) {
  Json list = Json::array();
  for (const auto& [id, url, created] : results) {
    list.push_back({{"id", id}, {"url", url}, {"created", created}});
  }
  return Json{{"results", list}}.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace lamina::hub
