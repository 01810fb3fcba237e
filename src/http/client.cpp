#include "http/client.h"

#include <algorithm>
#include <boost/asio/connect.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

#include "core/error.h"

namespace lamina::http {
namespace {

namespace asio = boost::asio;
namespace wire = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

struct Url {
  std::string authority;
  std::string target;
};

bool is_control(char c) { return static_cast<uint8_t>(c) < ' '; }

Url parse_url(std::string_view url) {
  constexpr std::string_view kScheme = "http://";
  if (!url.starts_with(kScheme) || url.size() == kScheme.size() ||
      std::ranges::any_of(url, [](char c) { return c == ' ' || is_control(c); })) {
    fail("the address is '{}', expected http://HOST:PORT", url);
  }
  url = url.substr(0, url.find('#')).substr(kScheme.size());
  const std::string_view authority = url.substr(0, url.find_first_of("/?"));
  const std::string target(url.substr(authority.size()));
  return {std::string(authority), target.starts_with('/') ? target : '/' + target};
}

wire::request<wire::string_body> to_wire(Call& call, const Url& url) {
  wire::request<wire::string_body> request;
  request.method_string(call.method);
  request.target(url.target);
  request.set("Host", url.authority);
  request.keep_alive(false);
  for (const auto& [name, value] : call.headers) {
    if (std::ranges::any_of(value, is_control)) fail("the {} holds a control character", name);
    request.set(name, value);
  }
  request.body() = std::move(call.body);
  request.prepare_payload();
  return request;
}

Response from_wire(wire::response<wire::string_body> message) {
  Response response{static_cast<int>(message.result_int()), std::string(message["Content-Type"]),
                    std::move(message.body())};
  for (const auto& field : message) {
    response.headers.emplace_back(field.name_string(), field.value());
  }
  return response;
}

}  // namespace

Response fetch(Call call) {
  const Url url = parse_url(call.url);
  const auto request = to_wire(call, url);
  const auto [host, port] = parse_authority(url.authority);
  asio::io_context io(1);
  error_code error;
  const auto endpoints = tcp::resolver(io).resolve(host, port.empty() ? "80" : port, error);
  tcp::socket socket(io);
  boost::beast::flat_buffer buffer;
  buffer.reserve(64 << 10);
  wire::response_parser<wire::string_body> parser;
  parser.body_limit(call.max_answer_bytes);
  parser.skip(call.method == "HEAD");

  // Only asynchronous operations can be given a time-out. A server may refuse before it has read
  // the whole body, so the answer is read while the request is written, and decides alone.
  const auto ended = [&](error_code outcome, size_t /*bytes*/) {
    error = outcome;
    io.stop();
  };
  const auto read_body = [&](error_code outcome, size_t /*bytes*/) {
    if (parser.content_length().value_or(0) > call.max_answer_bytes) {
      outcome = wire::error::body_limit;
    }
    if (outcome) return ended(outcome, 0);
    wire::async_read(socket, buffer, parser, ended);
  };
  const auto connected = [&](error_code outcome, const tcp::endpoint& /*endpoint*/) {
    if (outcome) return ended(outcome, 0);
    wire::async_write(socket, request, [](error_code /*outcome*/, size_t /*bytes*/) {});
    wire::async_read_header(socket, buffer, parser, read_body);
  };
  if (!error) {
    error = asio::error::timed_out;
    asio::async_connect(socket, endpoints, connected);
    io.run_for(call.timeout);
  }
  if (error) fail("no answer from {}: {}", url.authority, error.message());
  return from_wire(parser.release());
}

}  // namespace lamina::http
