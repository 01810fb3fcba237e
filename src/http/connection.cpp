#include "http/connection.h"

#include <fmt/core.h>

#include <atomic>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <variant>

#include "core/error.h"
#include "http/guard.h"

namespace lamina::http {
namespace {

namespace wire = boost::beast::http;
using boost::system::error_code;
using Outcome = std::variant<Response, std::exception_ptr>;

constexpr size_t kSmallRead = 4 << 10;  // all that an idle connection holds
constexpr size_t kLargeRead = 64 << 10;
constexpr Limits::Time kLastCall{250};  // for a request that crossed the decision to stop
constexpr Limits::Time kLinger{5000};

Refusal explain(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Refusal& refusal) {
    return refusal;
  } catch (const OutOfMemory& error) {
    return {503, error.what()};
  } catch (const Error& error) {
    return {400, error.what()};
  } catch (const std::bad_alloc&) {
    return {503, "out of memory"};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

// Reads a request, hands it over, writes the answer, and starts again.
class Conversation final : public Connection, public std::enable_shared_from_this<Conversation> {
 public:
  Conversation(Socket socket, Site& site)
      : socket_(std::move(socket)), timer_(*site.io), site_(site), limits_(site.options.limits) {}

  void start() {
    place_ = site_.connections.insert(site_.connections.end(), shared_from_this());
    await_request();
  }

  bool waits_for_client() const override { return phase_ != Phase::handling; }

  void wind_down() override {
    if (phase_ == Phase::idle) enter(Phase::idle, kLastCall);
  }

  void close() override {
    if (phase_ == Phase::closed) return;
    phase_ = Phase::closed;
    error_code ignored;
    socket_.close(ignored);
    timer_.cancel();
    hold(0);
    if (site_.stopping && site_.connections.size() == 1) site_.io->stop();
    site_.connections.erase(place_);
  }

  void answer(Outcome outcome) {
    if (phase_ == Phase::closed) return;
    guarded([&] {
      auto* response = std::get_if<Response>(&outcome);
      write(response ? std::move(*response) : error_response(std::get<1>(outcome)));
    });
  }

 private:
  enum class Phase : uint8_t { idle, reading, handling, writing, lingering, closed };
  using Step = void (Conversation::*)(size_t bytes);

  // A failure to allocate costs one connection, not the server.
  template <class Body>
  void guarded(const Body& body) {
    try {
      body();
    } catch (const std::exception&) {
      close();
    }
  }

  // What to do when a read or a write ends.
  auto then(Step step) {
    return [this, self = shared_from_this(), step](error_code error, size_t bytes) {
      if (phase_ == Phase::closed) return;
      if (phase_ != Phase::reading) return error ? close() : guarded([&] { (this->*step)(bytes); });
      try {
        check_read(error);
        if (error) return close();
        (this->*step)(bytes);
      } catch (const std::exception&) {
        answer(std::current_exception());
      }
    };
  }

  void enter(Phase phase, Limits::Time limit) {
    phase_ = phase;
    timer_.expires_after(limit);
    timer_.async_wait([this, self = shared_from_this()](error_code cancelled) {
      if (cancelled || phase_ == Phase::handling || !is_late()) return;
      if (phase_ != Phase::reading) return close();
      error_code ignored;
      socket_.cancel(ignored);  // the read then ends, and check_read answers
    });
  }

  bool is_late() const { return timer_.expiry() <= std::chrono::steady_clock::now(); }

  void hold(size_t bytes) {
    site_.pending_bytes += bytes - held_bytes_;
    held_bytes_ = bytes;
  }

  // Throws for a fault that the client may still hear of.
  void check_read(error_code error) const {
    if (is_late()) throw Refusal(408, "the request took too long to arrive");
    if (error == wire::error::header_limit || error == wire::error::buffer_overflow) {
      throw Refusal(431, fmt::format("the header is over {} bytes", limits_.header_bytes));
    }
    if (error == wire::error::body_limit) {
      throw Refusal(413, fmt::format("the body is over {} bytes", limits_.body_bytes));
    }
    if (error && error.category() == make_error_code(wire::error::bad_method).category()) {
      throw Refusal(400, "the request is not valid HTTP: " + error.message());
    }
  }

  void await_request() {
    request_ = {};
    keep_alive_ = is_head_ = false;
    if (buffer_.size() > 0) return begin_request(0);
    if (buffer_.capacity() > kSmallRead) buffer_.shrink_to_fit();
    enter(Phase::idle, site_.stopping ? kLastCall : limits_.idle);
    socket_.async_read_some(buffer_.prepare(kSmallRead), then(&Conversation::begin_request));
  }

  void begin_request(size_t bytes) {
    parser_.emplace();
    parser_->header_limit(static_cast<uint32_t>(limits_.header_bytes));
    parser_->body_limit(UINT64_MAX);  // until the address is known, which the error form needs
    header_bytes_ = 0;
    enter(Phase::reading, limits_.header);
    then (&Conversation::read_header)({}, bytes);
  }

  // Beast's own limit forgets the lines that it has parsed, if they arrive one by one.
  void read_header(size_t bytes) {
    buffer_.commit(bytes);
    error_code error;
    const size_t parsed = parser_->put(buffer_.data(), error);
    buffer_.consume(parsed);
    header_bytes_ += parsed;
    if (header_bytes_ > limits_.header_bytes) error = wire::error::header_limit;
    if (error == wire::error::need_more) {
      return socket_.async_read_some(buffer_.prepare(kSmallRead), then(&Conversation::read_header));
    }
    check_read(error);
    check_header();
  }

  void check_header() {
    const auto& message = parser_->get();
    is_head_ = message.method() == wire::verb::head;
    request_.method = is_head_ ? "GET" : std::string(message.method_string());
    for (const auto& field : message) {
      request_.headers.emplace_back(field.name_string(), field.value());
    }
    parse_target(message.target(), request_);
    admit(request_, site_.options.access);
    if (parser_->content_length().value_or(0) > limits_.body_bytes) {
      check_read(wire::error::body_limit);
    }
    if (parser_->is_done()) return hand_over();
    enter(Phase::reading, limits_.body);
    parser_->body_limit(limits_.body_bytes);
    parser_->eager(true);
    if (!boost::beast::iequals(message[wire::field::expect], "100-continue")) return read_body(0);
    constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
    asio::async_write(socket_, asio::buffer(kContinue), then(&Conversation::read_body));
  }

  // Counts the bytes that came, not those promised, so that slow clients cannot fill the budget.
  void hold_body() {
    hold(parser_->get().body().size());
    if (site_.pending_bytes > limits_.pending_bytes) throw Refusal(503, "the server is busy");
  }

  void read_body(size_t /*bytes*/) {
    hold_body();
    if (parser_->is_done()) return hand_over();
    if (buffer_.size() == 0 && parser_->content_length()) return read_in_place(0);
    // Beast reads as much as the buffer has room for.
    if (held_bytes_ > kSmallRead / 2) buffer_.reserve(kLargeRead);
    wire::async_read_some(socket_, buffer_, *parser_, then(&Conversation::read_body));
  }

  // A body of known length needs no parser, and so no copy. It grows by what has arrived.
  void read_in_place(size_t bytes) {
    std::string& body = parser_->get().body();
    const size_t length = parser_->content_length().value_or(0);
    const size_t filled = held_bytes_ + bytes;
    body.resize(filled);
    hold_body();
    if (filled == length) return hand_over();
    body.resize(std::min(length, filled + std::max(socket_.available(), kSmallRead)));
    socket_.async_read_some(asio::buffer(body) + filled, then(&Conversation::read_in_place));
  }

  void hand_over();

  Response error_response(const std::exception_ptr& thrown) const {
    const Refusal refusal = explain(thrown);
    const int status = refusal.status();
    Response response = site_.options.error_form(request_, status, refusal.what());
    response.headers.insert(response.headers.end(), refusal.headers().begin(),
                            refusal.headers().end());
    if (status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
    if (status == 503) response.headers.emplace_back("Retry-After", "1");
    return response;
  }

  void write(Response response) {
    const unsigned version = parser_->is_header_done() ? parser_->get().version() : 11;
    parser_.reset();
    hold(0);
    keep_alive_ = keep_alive_ && !site_.stopping;
    response_.emplace(static_cast<wire::status>(response.status), version);
    response_->keep_alive(keep_alive_);
    response_->set("X-Content-Type-Options", "nosniff");
    if (!response.content_type.empty()) response_->set("Content-Type", response.content_type);
    for (auto& [name, value] : response.headers) {
      std::erase_if(value, [](char c) { return c == '\r' || c == '\n'; });
      response_->insert(name, value);
    }
    if (response.status != 204 && response.status != 304) {
      response_->content_length(response.body.size());
      if (!is_head_) response_->body() = std::move(response.body);
    }
    site_.connections.splice(site_.connections.end(), site_.connections, place_);
    enter(Phase::writing, limits_.body);
    wire::async_write(socket_, *response_, then(&Conversation::finish));
  }

  void finish(size_t /*bytes*/) {
    response_.reset();
    if (keep_alive_) return await_request();
    error_code ignored;
    socket_.shutdown(Socket::shutdown_send, ignored);
    enter(Phase::lingering, site_.stopping ? kLastCall : kLinger);
    buffer_.clear();
    linger(0);
  }

  // Closing with bytes unread would reset the connection before the client has read its answer.
  void linger(size_t bytes) {
    socket_.async_read_some(buffer_.prepare(bytes == 0 ? kSmallRead : kLargeRead),
                            then(&Conversation::linger));
  }

  Socket socket_;
  asio::steady_timer timer_;
  Site& site_;
  const Limits& limits_;
  std::list<std::shared_ptr<Connection>>::iterator place_;
  Phase phase_ = Phase::idle;
  boost::beast::flat_buffer buffer_{limits_.header_bytes + 2 * kLargeRead};
  std::optional<wire::request_parser<wire::string_body>> parser_;
  std::optional<wire::response<wire::string_body>> response_;
  Request request_;  // without its body
  size_t header_bytes_ = 0;
  size_t held_bytes_ = 0;
  bool keep_alive_ = false;
  bool is_head_ = false;
};

}  // namespace

struct Reply::Channel {
  std::weak_ptr<asio::io_context> io;
  std::function<void(Outcome)> receiver;
  std::atomic_flag answered;

  void deliver(Outcome outcome) {
    if (answered.test_and_set()) return;
    if (const auto context = io.lock()) {
      asio::post(*context, [receive = std::move(receiver), result = std::move(outcome)]() mutable {
        receive(std::move(result));
      });
    }
  }

  ~Channel() {
    if (!answered.test()) deliver(std::make_exception_ptr(Refusal(500, "there was no answer")));
  }
};

void Reply::send(Response response) const { channel_->deliver(std::move(response)); }

void Reply::refuse(std::exception_ptr error) const { channel_->deliver(std::move(error)); }

void Conversation::hand_over() {
  Request request = request_;
  request.body = std::move(parser_->get().body());
  const auto channel =
      std::make_shared<Reply::Channel>(site_.io, [weak = weak_from_this()](Outcome outcome) {
        if (const auto self = weak.lock()) self->answer(std::move(outcome));
      });
  keep_alive_ = parser_->keep_alive();
  phase_ = Phase::handling;
  const Reply reply(channel);
  try {
    site_.handler(std::move(request), reply);
  } catch (const std::exception&) {
    reply.refuse(std::current_exception());
  }
}

void serve(Socket socket, Site& site) {
  std::make_shared<Conversation>(std::move(socket), site)->start();
}

}  // namespace lamina::http
