#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>

#include "http/message.h"

// An HTTP/1.1 server. One thread serves every connection, and waits for none of them.
namespace lamina::http {

struct Limits {
  using Time = std::chrono::milliseconds;

  size_t header_bytes = 16 << 10;    // or 431
  size_t body_bytes = 64 << 20;      // or 413
  size_t pending_bytes = 512 << 20;  // the bodies of all unanswered requests together, or 503
  size_t connections = 4096;  // one more closes the one that has longest waited for its client
  Time idle{75'000};          // between requests; longer than the minute that proxies wait
  Time header{10'000};        // from a request's first byte, or 408
  Time body{120'000};         // to receive one, or 408; and to send one
  Time stop{30'000};          // for the requests in flight when the server stops
};

// Who may ask. A page of another site never may.
struct Access {
  // Sent as "Authorization: Bearer TOKEN". Only a server on loopback may have none.
  std::string token;
  // Requests that need no token, judged before their bodies are read. By default, none.
  std::function<bool(const Request&)> is_public;
  // Names that clients without the token may know the server by, as behind a proxy. Numeric
  // addresses, "localhost" and the name that it listens on are always known.
  std::vector<std::string> names;
};

// Puts a refusal in an API's own form. The request may be incomplete.
using ErrorForm = std::function<Response(const Request&, int status, std::string_view message)>;
Response plain_error(const Request& request, int status, std::string_view message);

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 0;  // 0 for any that is free
  Access access;
  Limits limits;
  ErrorForm error_form = plain_error;
  std::function<void()> on_stopping;  // ends long work that requests in flight may be waiting for
};

// The way back to a client. It may be copied, and used from any thread at any later time, even
// after the server is gone. The first answer counts; if every copy is dropped with none, it is 500.
class Reply {
 public:
  struct Channel;
  explicit Reply(std::shared_ptr<Channel> channel) : channel_(std::move(channel)) {}

  void send(Response response) const;

  // Answers in the error form: a Refusal with its status, another Error with 400, the rest with
  // 500. Every 503 carries Retry-After.
  void refuse(std::exception_ptr error) const;

 private:
  std::shared_ptr<Channel> channel_;
};

// Runs on the server's thread, so it must hand anything slow to another: see workers.h. What it
// throws goes to Reply::refuse.
using Handler = std::function<void(Request, const Reply&)>;

class Server {
 public:
  // Listens at once, and takes over SIGTERM and SIGINT.
  Server(ServerOptions options, Handler handler);
  ~Server();

  int port() const;
  std::string url() const;  // "http://127.0.0.1:8080"

  // Serves until `stop` or one of the signals, and then until the requests in flight are answered.
  // A second signal ends the process.
  void run();
  void stop();  // from any thread

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace lamina::http
