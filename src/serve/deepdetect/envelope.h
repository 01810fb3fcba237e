#pragma once

#include <functional>

#include "serve/fields.h"

namespace lamina::serve {

// A refusal with DeepDetect's own code.
class Fault : public http::Refusal {
 public:
  Fault(int status, int code, const std::string& detail) : Refusal(status, detail), code_(code) {}
  int code() const { return code_; }

 private:
  int code_;
};

Fault training_conflict();

// Gives any plain Error of `body` the code, with status 400.
template <class Body>
decltype(auto) with_code(int code, const Body& body) {
  try {
    return body();
  } catch (const http::Refusal&) {
    throw;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    throw Fault(400, code, error.what());
  }
}

inline constexpr int kInputError = 1005;
inline constexpr int kActionError = 1012;

Json status_of(const Fault& fault);
Json status_of(const std::exception_ptr& thrown);

// `head` and `body` may be null.
http::Response envelope(int status, const Json& head = {}, const Json& body = {});

// Answers what `answer` throws in the envelope, but for the refusals that are HTTP's own.
http::Response with_envelope(const std::function<http::Response()>& answer);

}  // namespace lamina::serve
