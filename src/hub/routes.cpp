#include "hub/routes.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "http/pages.h"
#include "http/routes.h"
#include "hub/api.h"
#include "profile/export.h"
#include "profile/html.h"
#include "profile/text.h"

namespace lamina::hub {
namespace {

using http::Request;
using http::Response;

Response json(std::string text) { return {200, "application/json", std::move(text)}; }

Response page(std::string title, std::string view, std::string data) {
  return http::page({std::move(title),
                     std::move(view),
                     std::move(data),
                     {"forms.css", "forms.js", "hub-upload.js", "hub.js"},
                     "These pages need JavaScript. The same results are at /api/v1/results."});
}

Comparison compare_stored(const std::vector<StoredResult>& results) {
  std::vector<Profile> profiles;
  profiles.reserve(results.size());
  for (const StoredResult& result : results) profiles.push_back(result.profile);
  return compare(profiles);
}

// What a route gets. `name` is the segment of the path that its "*" stands for.
struct Call {
  Store& store;
  const Request& request;
  std::string name;
};

Response results_page(const Call& call) {
  Json data = list_results(call.store, call.request);
  data["choices"] = list_choices(call.store);
  return page("Results", "results", data.dump());
}

Response ranking_page(const Call& call) {
  const bool has_model = !call.request.parameter("model").value_or("").empty();
  Json data = has_model ? rank_setups(call.store, call.request) : Json::object();
  data["choices"] = list_choices(call.store);
  return page("Ranking", "ranking", data.dump());
}

// "ID" is the page, and "ID.json", "ID.csv" and "ID.html" are its other forms.
Response result_page(const Call& call) {
  const std::string id = call.name.substr(0, call.name.find('.'));
  const std::string ending = call.name.substr(id.size());
  const StoredResult found = find_result(call.store, id);
  const auto download = [&](const char* type, std::string bytes) {
    const std::string disposition = fmt::format("attachment; filename=\"{}\"", call.name);
    return Response{200, type, std::move(bytes), {{"Content-Disposition", disposition}}};
  };
  if (ending == ".json") return json(to_json(found.profile));
  if (ending == ".csv") return download("text/csv; charset=utf-8", to_csv(found.profile));
  if (ending == ".html") return download(http::kHtml, html_report(found.profile));
  if (!ending.empty()) throw http::Refusal(404, "a result's forms are .json, .csv and .html");
  return page(
      found.profile.model.name.empty() ? "Result" : found.profile.model.name, "result",
      fmt::format(R"({{"summary":{},"report":{}}})", found.summary, view_data(found.profile)));
}

Response comparison_page(const Call& call) {
  const std::vector<StoredResult> results = results_to_compare(call.store, call.request);
  std::vector<std::string> summaries;
  summaries.reserve(results.size());
  for (const StoredResult& result : results) summaries.push_back(result.summary);
  return page("Comparison", "storedComparison",
              fmt::format(R"({{"summaries":[{}],"report":{}}})", join(summaries),
                          view_data(compare_stored(results))));
}

Response get_result(const Call& call) {
  StoredResult found = find_result(call.store, call.name);
  found.summary.pop_back();  // its closing brace
  return json(fmt::format(R"({},"record":{}}})", found.summary, found.record));
}

Response post_results(const Call& call) {
  const Json added = add_results(call.store, call.request);
  Response response = json(added.dump());
  for (const Json& result : added["results"]) {
    if (result["created"]) response.status = 201;
  }
  return response;
}

Response delete_result(const Call& call) {
  remove_result(call.store, call.name);
  return {204};
}

using Route = http::Route<Response (*)(const Call& call)>;

const std::vector<Route>& routes() {
  static const std::vector<Route> all{
      {"GET", {}, results_page},
      {"GET", {"results", "*"}, result_page},
      {"GET", {"ranking"}, ranking_page},
      {"GET",
       {"history", "*"},
       [](const Call& c) { return page("History", "history", history(c.store, c.name).dump()); }},
      {"GET", {"compare"}, comparison_page},
      {"GET", {"web", "*"}, [](const Call& c) { return http::page_file(c.name); }},
      {"GET",
       {"api", "v1", "results"},
       [](const Call& c) { return json(list_results(c.store, c.request).dump()); }},
      {"POST", {"api", "v1", "results"}, post_results},
      {"GET", {"api", "v1", "results", "*"}, get_result},
      {"DELETE", {"api", "v1", "results", "*"}, delete_result},
      {"GET",
       {"api", "v1", "choices"},
       [](const Call& c) { return json(list_choices(c.store).dump()); }},
      {"GET",
       {"api", "v1", "ranking"},
       [](const Call& c) { return json(rank_setups(c.store, c.request).dump()); }},
      {"GET",
       {"api", "v1", "history", "*"},
       [](const Call& c) { return json(history(c.store, c.name).dump()); }},
      {"GET",
       {"api", "v1", "compare"},
       [](const Call& c) {
         return json(to_json(compare_stored(results_to_compare(c.store, c.request))));
       }},
  };
  return all;
}

}  // namespace

Response route(Store& store, const Request& request) {
  const auto answer = http::find_route(routes(), request);
  return answer({store, request, request.path.empty() ? "" : request.path.back()});
}

Response error_response(const Request& request, int status, std::string_view message) {
  std::string data = Json{{"error", printable(message)}}.dump();
  const bool is_api = !request.path.empty() && request.path.front() == "api";
  // A browser that was refused the page would be refused its scripts too.
  if (!is_api && status == 403) return {status, "text/plain; charset=utf-8", printable(message)};
  Response response = is_api ? json(std::move(data)) : page("Error", "error", std::move(data));
  response.status = status;
  return response;
}

}  // namespace lamina::hub
