#pragma once

#include "http/message.h"
#include "serve/context.h"

// DeepDetect's calls for services on pictures. What they throw is for `with_envelope`.
namespace lamina::serve {

http::Response info(Context& context, const http::Request& request);
http::Response get_service(Context& context, const http::Request& request);
http::Response create_service(Context& context, const http::Request& request);
http::Response delete_service(Context& context, const http::Request& request);

http::Response predict(Context& context, const http::Request& request);
http::Response chain(Context& context, const http::Request& request);

// Lamina's own: the body is a picture, and the answer is that of `predict`.
http::Response predict_picture(Context& context, const http::Request& request);

http::Response start_training(Context& context, const http::Request& request);
http::Response get_training(Context& context, const http::Request& request);
http::Response stop_training(Context& context, const http::Request& request);

}  // namespace lamina::serve
