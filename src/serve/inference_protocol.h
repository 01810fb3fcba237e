#pragma once

#include "http/message.h"
#include "serve/context.h"

// The Open Inference Protocol (KServe v2), with its extension for binary tensors.
namespace lamina::serve {

http::Response server_metadata(Context& context, const http::Request& request);
http::Response model_metadata(Context& context, const http::Request& request);
http::Response model_config(Context& context, const http::Request& request);
http::Response model_index(Context& context, const http::Request& request);
http::Response model_readiness(Context& context, const http::Request& request);
http::Response infer(Context& context, const http::Request& request);

http::Response protocol_error(int status, std::string_view message);

}  // namespace lamina::serve
