#include "serve/deepdetect/envelope.h"

namespace lamina::serve {
namespace {

const char* word_for(int status) {
  switch (status) {
    case 200: return "OK";
    case 201: return "Created";
    case 401: return "Unauthorized";
    case 403: return "Forbidden";
    case 404: return "NotFound";
    case 409: return "Conflict";
    case 503: return "ServiceUnavailable";
    default: return status < 500 ? "BadRequest" : "InternalError";
  }
}

// Clients compare these with what they get.
std::string message_of(const Fault& fault) {
  switch (fault.code()) {
    case 1000: return "Unknown Library";
    case 1001: return "No Data";
    case 1002: return "Service Not Found";
    case 1003: return "Job Not Found";
    case 1004: return "Input Connector Not Found";
    case 1005: return std::string("Service Input Error: ") + fault.what();
    case 1006: return std::string("Service Bad Request Error: ") + fault.what();
    case 1008: return "Train / Predict Conflict";
    case 1014: return "Service already exists";
    default: return fault.what();
  }
}

}  // namespace

Fault training_conflict() { return {409, 1008, "the service is training"}; }

Json status_of(const Fault& fault) {
  return {{"code", fault.status()},
          {"msg", word_for(fault.status())},
          {"dd_code", fault.code()},
          {"dd_msg", message_of(fault)}};
}

Json status_of(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Fault& fault) {
    return status_of(fault);
  } catch (const Error& error) {
    return status_of(Fault(400, 1006, error.what()));
  } catch (const std::exception& error) {
    return status_of(Fault(500, 1007, error.what()));
  }
}

http::Response envelope(int status, const Json& head, const Json& body) {
  std::string text = R"({"status":)" + dump({{"code", status}, {"msg", word_for(status)}});
  if (!head.is_null()) text += R"(,"head":)" + dump(head);
  if (!body.is_null()) text += R"(,"body":)" + dump(body);
  return {status, "application/json", std::move(text += "}\n")};
}

http::Response with_envelope(const std::function<http::Response()>& answer) {
  Json status;
  try {
    return answer();
  } catch (const Fault& fault) {
    status = status_of(fault);
  } catch (const http::Refusal&) {
    throw;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception&) {
    status = status_of(std::current_exception());
  }
  return json_response({{"status", status}}, status["code"].get<int>());
}

}  // namespace lamina::serve
