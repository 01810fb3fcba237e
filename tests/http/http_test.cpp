#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <future>
#include <random>
#include <thread>

#include "core/error.h"
#include "http/client.h"
#include "http/guard.h"
#include "http/workers.h"

namespace lamina::http {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Pair;
using testing::StartsWith;
using testing::ThrowsMessage;

void echo(Request request, const Reply& reply) { reply.send({.body = std::move(request.body)}); }

struct Running {
  explicit Running(ServerOptions options = {}, Handler handler = echo)
      : server(std::move(options), std::move(handler)), thread([this] { server.run(); }) {}
  ~Running() { server.stop(); }

  Response post(std::string body, Fields headers = {}) const {
    return fetch({"POST", server.url(), std::move(headers), std::move(body)});
  }

  Server server;
  std::jthread thread;
};

// A client that sends whatever bytes it is given.
class Raw {
 public:
  Raw(const Running& running, std::string_view bytes) {
    const sockaddr_in address{AF_INET, htons(running.server.port()), {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
    send(bytes);
  }
  Raw(const Raw&) = delete;
  ~Raw() { close(socket_); }

  void send(std::string_view bytes) const {
    EXPECT_EQ(::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
  }

  void stop_sending() const { shutdown(socket_, SHUT_WR); }

  // Until `ending`, or until the server closes.
  std::string receive(std::string_view ending = "\xff") const {
    std::string text;
    for (char c = 0; !text.ends_with(ending) && read(socket_, &c, 1) == 1;) text += c;
    return text;
  }

 private:
  int socket_ = socket(AF_INET, SOCK_STREAM, 0);
};

TEST(Target, IsSplitBeforeItIsDecoded) {
  Request request;
  parse_target("/a+b//c%2Fd/?x=1+2%26&flag&&y==", request);
  EXPECT_THAT(request.path, ElementsAre("a+b", "c/d"));
  EXPECT_THAT(request.query, ElementsAre(Pair("x", "1 2&"), Pair("flag", ""), Pair("y", "=")));
  for (const char* bad : {"a", "/%", "/%4", "/%zz", "/?a=%00", "/%-1"}) {
    EXPECT_THROW(parse_target(bad, request), Error) << bad;
  }
}

TEST(Target, AnyTextSurvivesEncoding) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::string text(1 + random() % 12, ' ');
    for (char& c : text) c = static_cast<char>(1 + random() % 255);
    Request request;
    parse_target(fmt::format("/{0}?{0}={0}", percent_encode(text)), request);
    EXPECT_THAT(request.path, ElementsAre(text));
    EXPECT_EQ(request.parameter(text), text);
  }
}

int verdict(const std::string& method, Fields headers, const Access& access = {}) {
  try {
    admit({.method = method, .headers = std::move(headers)}, access);
    return 200;
  } catch (const Refusal& refusal) {
    return refusal.status();
  }
}

TEST(Guard, RefusesOtherSitesAndTheirNames) {
  for (const char* host : {"localhost:80", "LOCALHOST", "127.0.0.1:9", "[::1]:9"}) {
    EXPECT_EQ(verdict("POST", {{"host", host}, {"origin", std::string("http://") + host}}), 200);
  }
  for (const char* origin : {"null", "http://other.test", "http://localhost:81"}) {
    EXPECT_EQ(verdict("POST", {{"Host", "localhost:80"}, {"Origin", origin}}), 403) << origin;
  }
  EXPECT_EQ(verdict("GET", {{"Host", "127.0.0.1.other.test"}}), 403);
  EXPECT_EQ(verdict("GET", {{"Host", "hub.test:80"}}, {.names = {"Hub.test"}}), 200);
  EXPECT_EQ(verdict("GET", {{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Mode", "no-cors"}}), 403);
  const Fields link{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Mode", "navigate"}};
  EXPECT_EQ(verdict("GET", link), 200);
  EXPECT_EQ(verdict("POST", link), 403);
}

TEST(Guard, AsksForTheTokenUnlessARequestIsPublic) {
  const Access access{"secret", [](const Request& request) { return request.method == "GET"; }};
  EXPECT_EQ(verdict("GET", {}, access), 200);
  EXPECT_EQ(verdict("GET", {}, {"secret"}), 401);
  for (const char* wrong : {"Bearer ", "Bearer secre", "Bearer secretsecret", "secret"}) {
    EXPECT_EQ(verdict("POST", {{"Authorization", wrong}}, access), 401) << wrong;
  }
  EXPECT_EQ(verdict("POST", {{"Authorization", "Bearer secret"}, {"Host", "a.test"}}, access), 200);
}

TEST(Server, ListensBeyondLoopbackOnlyWithAToken) {
  EXPECT_THAT([] { Server({.host = "0.0.0.0"}, echo); }, ThrowsMessage<Error>(HasSubstr("token")));
  const Running running;
  EXPECT_THAT(running.server.url(), StartsWith("http://127.0.0.1:"));
  EXPECT_THAT([&] { Server({.port = running.server.port()}, echo); },
              ThrowsMessage<Error>(HasSubstr("cannot listen")));
}

TEST(Server, TakesLargeChunkedPipelinedAndAnnouncedBodies) {
  const Running running;
  const std::string large(3 << 20, 'x');
  EXPECT_TRUE(running.post(large).body == large);
  const Raw client(
      running,
      "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nA\r\n1\r\nB\r\n0\r\n\r\n"
      "HEAD / HTTP/1.1\r\nContent-Length: 2\r\n\r\nCD"
      "POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n");
  EXPECT_THAT(client.receive("AB"), StartsWith("HTTP/1.1 200"));
  EXPECT_THAT(client.receive("Continue\r\n\r\n"), HasSubstr("Length: 2\r\n\r\nHTTP/1.1 100"));
  client.send("EF");
  EXPECT_THAT(client.receive("EF"), StartsWith("HTTP/1.1 200"));
}

TEST(Server, TakesABodyInPiecesAndLeavesTheNextRequestWhole) {
  const Running running;
  const std::string middle(9000, 'x');
  const Raw client(running, "POST / HTTP/1.1\r\nContent-Length: 9003\r\n\r\nA");
  for (const std::string& piece : {std::string("B"), middle}) {
    running.post("");  // by its answer, the server has read the piece before
    client.send(piece);
  }
  client.send("CPOST / HTTP/1.1\r\nContent-Length: 2\r\n\r\nDE");
  EXPECT_THAT(client.receive("xC"), EndsWith("\r\n\r\nAB" + middle + "C"));
  EXPECT_THAT(client.receive("DE"), StartsWith("HTTP/1.1 200"));
}

TEST(Server, CountsABodyAsItArrivesAndUntilItsClientLeaves) {
  const Running running({.limits = {.pending_bytes = 50}});
  const std::string header = "POST / HTTP/1.1\r\nContent-Length: 100\r\n\r\n";
  const std::string piece(30, 'x');
  const Raw greedy(running, header);
  EXPECT_EQ(running.post(piece).status, 200);
  greedy.send(piece);
  running.post("");
  greedy.send(piece);
  EXPECT_THAT(greedy.receive(), StartsWith("HTTP/1.1 503"));
  const Raw leaving(running, header + piece);
  leaving.stop_sending();
  EXPECT_EQ(leaving.receive(), "");
  EXPECT_EQ(running.post(piece).status, 200);
}

TEST(Server, HoldsItsLimits) {
  const Running running({.limits = {.header_bytes = 500, .body_bytes = 100, .pending_bytes = 50}});
  EXPECT_EQ(running.post(std::string(5 << 20, 'x')).status, 413);
  EXPECT_EQ(running.post("", {{"Long", std::string(600, 'x')}}).status, 431);
  const Response busy = running.post(std::string(60, 'x'));
  EXPECT_EQ(busy.status, 503);
  EXPECT_EQ(find_header(busy.headers, "retry-after"), "1");
  EXPECT_THAT(
      Raw(running, "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nFFF\r\n").receive(),
      StartsWith("HTTP/1.1 413"));
  EXPECT_THAT(Raw(running, "\x16\x03 hello\r\n\r\n").receive(), StartsWith("HTTP/1.1 400"));
  for (int i = 0; i < 3; ++i) EXPECT_EQ(running.post(std::string(40, 'x')).status, 200);
}

TEST(Server, CountsAllOfAHeaderThatArrivesInPieces) {
  const Running running({.limits = {.header_bytes = 500}});
  for (const auto& [lines, status] : {std::pair{3, "HTTP/1.1 200"}, {8, "HTTP/1.1 431"}}) {
    const Raw client(running, "GET / HTTP/1.1\r\nA");
    for (int i = 0; i < lines; ++i) {
      running.post("");  // by its answer, the server has read the piece before
      client.send(": " + std::string(100, 'x') + "\r\nA");
    }
    client.send(": x\r\nConnection: close\r\n\r\n");
    EXPECT_THAT(client.receive(), StartsWith(status));
  }
}

TEST(Server, GivesUpOnSilentClients) {
  const Running impatient({.limits = {.idle = 20ms}});
  EXPECT_EQ(Raw(impatient, "").receive(), "");
  const Running running({.limits = {.header = 20ms, .body = 500ms}});
  EXPECT_THAT(Raw(running, "GET / HT").receive(), StartsWith("HTTP/1.1 408"));
  EXPECT_THAT(Raw(running, "POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nabc").receive(),
              StartsWith("HTTP/1.1 408"));
}

TEST(Server, AnswersBesideAThousandSlowClientsEvenOverItsLimit) {
  for (const size_t connections : {4096, 100}) {
    const Running running({.limits = {.connections = connections}});
    std::deque<Raw> slow;
    for (int i = 0; i < 1000; ++i) {
      slow.emplace_back(running, i % 2 ? "" : "POST / HTTP/1.1\r\nContent-Length: 999999\r\n\r\n");
    }
    EXPECT_EQ(running.post("healthy").body, "healthy");
  }
}

TEST(Server, AnswersForHandlersThatFail) {
  const Running running({}, [](const Request& request, const Reply& reply) {
    if (request.body == "error") fail("a reason");
    if (request.body == "missing") throw Refusal(404, "gone");
    if (request.body == "fault") throw std::logic_error("a fault");
    if (request.body == "header") reply.send({.headers = {{"Name", "a\r\nAdded: b"}}});
  });
  EXPECT_EQ(running.post("error").status, 400);
  EXPECT_EQ(running.post("error").body, "a reason\n");
  EXPECT_EQ(running.post("missing").status, 404);
  EXPECT_EQ(running.post("fault").status, 500);
  EXPECT_EQ(running.post("no answer").status, 500);
  EXPECT_FALSE(find_header(running.post("header").headers, "Added"));
}

TEST(Server, FinishesRequestsInFlightAfterSigterm) {
  std::promise<Reply> asked;
  Running running({}, [&](const Request&, const Reply& reply) { asked.set_value(reply); });
  const Raw idle(running, "");
  const Raw waiting(running, "GET / HTTP/1.1\r\n\r\n");
  const Reply reply = asked.get_future().get();
  raise(SIGTERM);
  EXPECT_EQ(idle.receive(), "");
  reply.send({.body = "late"});
  EXPECT_THAT(waiting.receive(), testing::AllOf(HasSubstr("Connection: close"), EndsWith("late")));
  running.thread.join();
}

TEST(Server, MayBeOutlivedByAReply) {
  std::optional<Reply> kept;
  {
    const Running running({.limits = {.stop = 300ms}},
                          [&](const Request&, const Reply& reply) { kept = reply; });
    EXPECT_THAT([&] { fetch({.url = running.server.url(), .timeout = 200ms}); },
                ThrowsMessage<Error>(HasSubstr("timed out")));
  }
  ASSERT_TRUE(kept);
  kept->send({});
}

TEST(Workers, ShedWhatTheirQueueCannotHold) {
  std::promise<void> started;
  std::promise<void> released;
  const Handler workers = on_workers(1, 1, [&](const Request& request) {
    if (request.body == "first") {
      started.set_value();
      released.get_future().wait();
    }
    return Response{.body = request.body};
  });
  std::promise<void> queued;
  const Running running({}, [&](const Request& request, const Reply& reply) {
    workers(request, reply);
    if (request.body == "second") queued.set_value();
  });
  auto first = std::async([&] { return running.post("first"); });
  started.get_future().wait();
  auto second = std::async([&] { return running.post("second"); });
  queued.get_future().wait();
  EXPECT_EQ(running.post("third").status, 503);
  released.set_value();
  EXPECT_EQ(first.get().body, "first");
  EXPECT_EQ(second.get().body, "second");
}

TEST(Client, RefusesBadAddressesHeadersAndAnswers) {
  const Running running;
  const std::string url = running.server.url();
  for (const std::string& bad : {url.substr(7), url + "/a b", std::string("http://")}) {
    EXPECT_THAT([&] { fetch({.url = bad}); }, ThrowsMessage<Error>(HasSubstr("expected http://")));
  }
  EXPECT_THROW(running.post("", {{"Name", "a\r\nb"}}), Error);
  EXPECT_THROW(fetch({.method = "POST", .url = url, .body = "long", .max_answer_bytes = 3}), Error);
}

}  // namespace
}  // namespace lamina::http
