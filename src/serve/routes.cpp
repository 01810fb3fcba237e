#include "serve/routes.h"

#include "core/text.h"
#include "http/pages.h"
#include "http/routes.h"
#include "http/workers.h"
#include "profile/export.h"
#include "profile/html.h"
#include "serve/deepdetect/api.h"
#include "serve/deepdetect/envelope.h"
#include "serve/inference_protocol.h"
#include "serve/metrics.h"

namespace lamina::serve {
namespace {

using http::Request;
using http::Response;

// Each lane has threads of its own, so that a full one delays no other.
enum class Lane : uint8_t { at_once, inference, reading, changing, waiting };

struct Action {
  Lane lane;
  Response (*answer)(Context& context, const Request& request);
};

Response home_page(Context& /*context*/, const Request& /*request*/) {
  return http::page({"Models",
                     "server",
                     "{}",
                     {"forms.css", "forms.js", "server.js"},
                     "This page needs JavaScript. The same models are listed at /info."});
}

Response page_file(Context& /*context*/, const Request& request) {
  return http::page_file(request.path[1]);
}

// The server listens only once its models are loaded.
Response health(Context& /*context*/, const Request& request) {
  return json_response({{request.path.back(), true}});
}

Response get_metrics(Context& context, const Request& /*request*/) {
  return {200, "text/plain; version=0.0.4; charset=utf-8", metrics(context.services)};
}

Response live_profile(Context& context, const Request& request) {
  const std::shared_ptr<Service> service = context.services.get(request.path[1]);
  Fields query = Fields::of_query(request);
  const auto of_batches = query.take_or<std::optional<bool>>("batched", std::nullopt);
  const bool as_report = query.take_or("html", false);
  query.finish();
  const std::shared_ptr<ServedModel> model = service->loaded_model();
  std::optional<Profile> profile =
      model ? model->batcher.traffic().profile(model->session, of_batches) : std::nullopt;
  if (!profile) throw http::Refusal(404, "the service has had no such traffic yet");
  profile->model.name = service->setup().name;
  if (as_report) return {200, http::kHtml, html_report(*profile)};
  return {200, "application/json", to_json(*profile)};
}

const std::vector<http::Route<Action>>& routes() {
  using enum Lane;
  static const std::vector<http::Route<Action>> all{
      {"GET", {}, {at_once, home_page}},
      {"GET", {"web", "*"}, {at_once, page_file}},
      {"GET", {"metrics"}, {reading, get_metrics}},
      {"GET", {"services", "*", "profile"}, {reading, live_profile}},
      {"POST", {"services", "*", "predict"}, {inference, predict_picture}},

      {"GET", {"info"}, {reading, info}},
      {"GET", {"services", "*"}, {reading, get_service}},
      {"PUT", {"services", "*"}, {changing, create_service}},
      {"POST", {"services", "*"}, {changing, create_service}},
      {"DELETE", {"services", "*"}, {changing, delete_service}},
      {"POST", {"predict"}, {inference, predict}},
      {"PUT", {"chain", "*"}, {inference, chain}},
      {"POST", {"chain", "*"}, {inference, chain}},
      {"PUT", {"train"}, {waiting, start_training}},
      {"POST", {"train"}, {waiting, start_training}},
      {"GET", {"train"}, {waiting, get_training}},
      {"DELETE", {"train"}, {changing, stop_training}},

      {"GET", {"v2"}, {at_once, server_metadata}},
      {"GET", {"v2", "health", "live"}, {at_once, health}},
      {"GET", {"v2", "health", "ready"}, {at_once, health}},
      {"GET", {"v2", "models", "*"}, {reading, model_metadata}},
      {"GET", {"v2", "models", "*", "versions", "*"}, {reading, model_metadata}},
      {"GET", {"v2", "models", "*", "config"}, {reading, model_config}},
      {"GET", {"v2", "models", "*", "versions", "*", "config"}, {reading, model_config}},
      {"POST", {"v2", "repository", "index"}, {reading, model_index}},
      {"GET", {"v2", "models", "*", "ready"}, {reading, model_readiness}},
      {"GET", {"v2", "models", "*", "versions", "*", "ready"}, {reading, model_readiness}},
      {"POST", {"v2", "models", "*", "infer"}, {inference, infer}},
      {"POST", {"v2", "models", "*", "versions", "*", "infer"}, {inference, infer}},
  };
  return all;
}

bool is_for_protocol(const Request& request) {
  return !request.path.empty() && request.path[0] == "v2";
}

Response answer(Context& context, const Request& request) {
  const auto run = [&] { return http::find_route(routes(), request).answer(context, request); };
  return is_for_protocol(request) ? run() : with_envelope(run);
}

}  // namespace

http::Handler make_handler(Context& context) {
  constexpr size_t kBacklog = 64;
  const auto workers = [&context](int threads) {
    return http::on_workers(
        threads, kBacklog, [&context](const Request& request) { return answer(context, request); });
  };
  // A request keeps its thread while it waits for a run. One full service leaves half to the rest.
  const std::map<Lane, http::Handler> lanes{
      {Lane::inference, workers(2 * context.options.queue + context.decoding.count())},
      {Lane::reading, workers(4)},
      {Lane::changing, workers(4)},
      {Lane::waiting, workers(64)}};
  return [&context, lanes](Request request, const http::Reply& reply) {
    const Lane lane = http::find_route(routes(), request).lane;
    if (lower_case(request.header("Content-Encoding").value_or("identity")) != "identity") {
      throw http::Refusal(415, "Content-Encoding is not supported; send the body as it is");
    }
    if (lane == Lane::at_once) return reply.send(answer(context, request));
    lanes.at(lane)(std::move(request), reply);
  };
}

bool is_public(const Request& request) {
  const std::vector<std::string>& path = request.path;
  return request.method == "GET" && (path.empty() || path[0] == "web" ||
                                     (path.size() == 3 && path[0] == "v2" && path[1] == "health"));
}

Response error_response(const Request& request, int status, std::string_view message) {
  if (is_for_protocol(request)) return protocol_error(status, message);
  return json_response({{"status", status_of(Fault(status, status, std::string(message)))}},
                       status);
}

}  // namespace lamina::serve
