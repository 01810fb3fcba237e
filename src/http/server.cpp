#include "http/server.h"

#include <sys/resource.h>

#include <algorithm>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

#include "core/error.h"
#include "http/connection.h"

namespace lamina::http {
namespace {

using asio::ip::tcp;
using boost::system::error_code;

constexpr Limits::Time kAcceptPause{50};

// The usual soft limit of 1024 descriptors is there for `select`, which nothing here calls. A
// quarter is left for files.
size_t descriptors_for_connections() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  return (setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised : limit).rlim_cur / 4 * 3;
}

}  // namespace

class Server::Listener {
 public:
  Listener(ServerOptions options, Handler handler)
      : site_{.options = std::move(options), .handler = std::move(handler)} {
    size_t& connections = site_.options.limits.connections;
    connections = std::min(connections, descriptors_for_connections());
    site_.options.access.names.push_back(site_.options.host);
    listen(site_.options);
    signals_.async_wait([this](error_code cancelled, int /*signal*/) {
      if (!cancelled) wind_down();
    });
    await_clients();
  }

  const tcp::endpoint& endpoint() const { return endpoint_; }

  void run() {
    site_.io->run();
    while (!site_.connections.empty()) close(site_.connections.front());
  }

  void stop() {
    asio::post(*site_.io, [this] { wind_down(); });
  }

 private:
  // Takes a copy, since closing drops the site's own.
  static void close(std::shared_ptr<Connection> connection) {  // NOLINT(performance-*)
    connection->close();
  }

  void listen(const ServerOptions& options) try {
    if (options.port < 0 || options.port > UINT16_MAX) {
      fail("the port is {}, expected 0 to {}", options.port, UINT16_MAX);
    }
    const auto found = tcp::resolver(*site_.io).resolve(options.host, std::to_string(options.port));
    const tcp::endpoint wanted = *found.begin();
    if (!wanted.address().is_loopback() && options.access.token.empty()) {
      fail("other machines can reach {}, so listening there needs a token: set LAMINA_TOKEN",
           options.host);
    }
    acceptor_ = tcp::acceptor(*site_.io, wanted);
    acceptor_.non_blocking(true);
    endpoint_ = acceptor_.local_endpoint();
  } catch (const boost::system::system_error& error) {
    fail("cannot listen on {} port {}: {}", options.host, options.port, error.code().message());
  }

  void await_clients() {
    acceptor_.async_wait(tcp::acceptor::wait_read, [this](error_code /*error*/) {
      if (site_.stopping) return;
      if (accept_all()) return await_clients();
      timer_.expires_after(kAcceptPause);
      timer_.async_wait([this](error_code /*cancelled*/) {
        if (!site_.stopping) await_clients();
      });
    });
  }

  // False if the system is out of descriptors or memory.
  bool accept_all() try {
    while (true) {
      Socket socket(*site_.io);
      error_code error;
      acceptor_.accept(socket, error);
      if (error) return error == asio::error::would_block;
      socket.set_option(tcp::no_delay(true), error);
      if (make_room()) serve(std::move(socket), site_);
    }
  } catch (const std::bad_alloc&) {
    return false;
  }

  bool make_room() {
    if (site_.connections.size() < site_.options.limits.connections) return true;
    const auto oldest = std::ranges::find_if(site_.connections, &Connection::waits_for_client);
    if (oldest == site_.connections.end()) return false;
    close(*oldest);
    return true;
  }

  void wind_down() {
    if (site_.stopping) return;
    accept_all();  // these clients are connected already, as far as they know
    site_.stopping = true;
    acceptor_.close();
    signals_.clear();
    if (site_.options.on_stopping) site_.options.on_stopping();
    if (site_.connections.empty()) return site_.io->stop();
    for (const auto& connection : site_.connections) connection->wind_down();
    timer_.expires_after(site_.options.limits.stop);
    timer_.async_wait([this](error_code /*cancelled*/) { site_.io->stop(); });
  }

  Site site_;
  tcp::acceptor acceptor_{*site_.io};
  tcp::endpoint endpoint_;
  asio::signal_set signals_{*site_.io, SIGTERM, SIGINT};
  asio::steady_timer timer_{*site_.io};
};

Response plain_error(const Request& /*request*/, int status, std::string_view message) {
  return {status, "text/plain; charset=utf-8", fmt::format("{}\n", message)};
}

Server::Server(ServerOptions options, Handler handler)
    : listener_(std::make_unique<Listener>(std::move(options), std::move(handler))) {}

Server::~Server() = default;

int Server::port() const { return listener_->endpoint().port(); }

std::string Server::url() const {
  const asio::ip::address address = listener_->endpoint().address();
  const std::string host = address.to_string();
  return fmt::format("http://{}:{}", address.is_v6() ? '[' + host + ']' : host, port());
}

void Server::run() { listener_->run(); }

void Server::stop() { listener_->stop(); }

}  // namespace lamina::http
