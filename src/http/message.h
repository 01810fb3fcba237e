#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lamina/error.h"

namespace lamina::http {

using Fields = std::vector<std::pair<std::string, std::string>>;  // name and value

// The first header of that name, in any letter case.
std::optional<std::string_view> find_header(const Fields& headers, std::string_view name);

struct Request {
  std::string method;             // HEAD arrives as GET, and the server drops the answer's body
  std::vector<std::string> path;  // decoded: "/a/b%2Fc/" is {"a", "b/c"}
  Fields query;                   // decoded, in order
  Fields headers;
  std::string body;

  std::optional<std::string_view> header(std::string_view name) const {
    return find_header(headers, name);
  }
  std::optional<std::string_view> parameter(std::string_view name) const;
};

struct Response {
  int status = 200;
  std::string content_type;
  std::string body;
  Fields headers;
};

// An error with a status of its own. Any other Error that a handler throws is answered with 400.
class Refusal : public Error {
 public:
  Refusal(int status, const std::string& message, Fields headers = {})
      : Error(message), status_(status), headers_(std::move(headers)) {}
  int status() const { return status_; }
  const Fields& headers() const { return headers_; }

 private:
  int status_;
  Fields headers_;
};

// Sets the request's path and query from "/a/b?c=d".
void parse_target(std::string_view target, Request& request);

// Text as one segment of a path, or one name or value of a query.
std::string percent_encode(std::string_view text);

// "example.org:8080" or "[::1]", as in a URL or a Host header.
struct Authority {
  std::string host;  // in lower case, without brackets
  std::string port;  // may be empty
};
Authority parse_authority(std::string_view text);

}  // namespace lamina::http
