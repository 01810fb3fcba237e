#pragma once

#include "serve/deepdetect/sources.h"
#include "serve/fields.h"

namespace lamina::serve {

// One call for a service, with its parameters.
struct Query {
  std::shared_ptr<Service> service;
  Parameters parameters;
};

Query take_query(const Context& context, Fields& fields);

// A prediction for each source, in order. `budget` is how many more values the answer may hold.
Json predict_all(Context& context, const Query& query, std::span<const Source> sources,
                 int64_t& budget);

// Takes the turn before it decodes, and keeps it.
Picture load_picture(const Source& source, std::unique_lock<Turns>& turn, double& decode_ms);

Fields parse_fields(Context& context, const http::Request& request);

}  // namespace lamina::serve
