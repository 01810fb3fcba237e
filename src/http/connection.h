#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <list>

#include "http/server.h"

// What the listener and its connections share. Private to this folder.
namespace lamina::http {

namespace asio = boost::asio;
using Socket = asio::basic_stream_socket<asio::ip::tcp, asio::io_context::executor_type>;

class Connection {
 public:
  virtual ~Connection() = default;
  virtual bool waits_for_client() const = 0;
  virtual void wind_down() = 0;  // closes soon, unless a request is on its way
  virtual void close() = 0;
};

// Only the server's thread touches it.
struct Site {
  std::shared_ptr<asio::io_context> io = std::make_shared<asio::io_context>(1);
  ServerOptions options;
  Handler handler;
  std::list<std::shared_ptr<Connection>> connections;  // the least recently answered is first
  size_t pending_bytes = 0;
  bool stopping = false;
};

// Adds a connection to the site. It takes itself off when it closes.
void serve(Socket socket, Site& site);

}  // namespace lamina::http
