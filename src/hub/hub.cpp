#include "hub/hub.h"

#include <unistd.h>

#include <array>

#include "core/error.h"
#include "http/workers.h"
#include "hub/routes.h"

namespace lamina::hub {
namespace {

// Writers have threads of their own, so that waiting for a turn to write delays no page.
constexpr int kReaders = 4;
constexpr int kWriters = 2;
constexpr size_t kQueue = 256;
constexpr size_t kBodyBytes = 32 << 20;

bool is_reading(const http::Request& request) { return request.method == "GET"; }

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace

void serve(const HubOptions& options) {
  if (!options.names.empty() && options.token.empty()) {
    fail("other machines can reach a hub behind a proxy, so it needs a token: set LAMINA_TOKEN");
  }
  http::ServerOptions settings{.host = options.host,
                               .port = options.port,
                               .access = {options.token, is_reading, options.names},
                               .limits = {.body_bytes = kBodyBytes},
                               .error_form = error_response};
  if (!options.token.empty()) settings.access.names.push_back(host_name());

  std::optional<Store> store;
  const auto answer = [&](const http::Request& request) {
    try {
      return route(*store, request);
    } catch (const DatabaseError& error) {
      options.on_fault(error.what());  // it may name hosts, users and folders
      throw http::Refusal(503, "the hub cannot use its database");
    }
  };
  const http::Handler readers = http::on_workers(kReaders, kQueue, answer);
  const http::Handler writers = http::on_workers(kWriters, kQueue, answer);
  http::Server server(settings, [&](http::Request request, const http::Reply& reply) {
    const http::Handler& workers = is_reading(request) ? readers : writers;
    workers(std::move(request), reply);
  });
  store.emplace(options.database);  // only now, so that a refused start leaves no file
  options.on_ready(server.url());
  server.run();
}

}  // namespace lamina::hub
