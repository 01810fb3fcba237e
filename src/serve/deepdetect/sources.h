#pragma once

#include <functional>

#include "image/picture.h"
#include "serve/context.h"

namespace lamina::serve {

// A picture that is not read yet.
struct Source {
  std::string uri;
  std::function<std::string()> fetch;  // for one on the network, which waits and takes no turn
  std::function<Picture(std::string_view fetched)> decode;
};

// Each item of a request's `data` is a URL, a file or a folder within the root, or base64.
std::vector<Source> find_sources(const Context& context, std::vector<std::string> data);

}  // namespace lamina::serve
