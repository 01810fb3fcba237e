#include "serve/deepdetect/sources.h"

#include <boost/beast/core/detail/base64.hpp>

#include "http/client.h"
#include "http/server.h"
#include "serve/deepdetect/envelope.h"
#include "serve/limits.h"
#include "train/data/class_folders.h"

namespace lamina::serve {
namespace {

namespace fs = std::filesystem;

std::optional<std::string> from_base64(std::string_view text) {
  namespace base64 = boost::beast::detail::base64;
  if (text.empty() || text.size() % 4 != 0) return std::nullopt;
  std::string bytes(base64::decoded_size(text.size()), '\0');
  const auto [written, read] = base64::decode(bytes.data(), text.data(), text.size());
  if (text.find_first_not_of('=', read) != text.npos) return std::nullopt;
  bytes.resize(written);
  return bytes;
}

// Without a port, a host is allowed on 80 alone.
void check_host(const ServeOptions& options, std::string_view url) {
  const auto place_of = [](std::string_view authority) {
    auto [host, port] = http::parse_authority(authority);
    return std::pair(host, port.empty() ? "80" : port);
  };
  if (!url.starts_with("http://")) fail("the server speaks no HTTPS; send the picture as base64");
  const std::string_view rest = url.substr(url.find("//") + 2);
  const auto place = place_of(rest.substr(0, rest.find_first_of("/?#")));
  if (std::ranges::find(options.fetch_hosts, place, place_of) == options.fetch_hosts.end()) {
    fail("the server fetches nothing from {:.80}:{:.10}: see --allow-fetch", place.first,
         place.second);
  }
}

std::string download(const std::string& url) {
  http::Response response = http::fetch({.url = url,
                                         .timeout = std::chrono::seconds(10),
                                         .max_answer_bytes = http::Limits{}.body_bytes});
  if (response.status != 200) fail("the answer has status {}", response.status);
  return std::move(response.body);
}

Source file_source(std::string uri, fs::path path) {
  return {std::move(uri), {}, [file = std::move(path)](std::string_view) {
            return read_picture(file);
          }};
}

void add_sources(const Context& context, std::string item, size_t index,
                 std::vector<Source>& sources) {
  if (item.starts_with("http://") || item.starts_with("https://")) {
    check_host(context.options, item);
    sources.push_back({item, [item] { return download(item); }, decode_picture});
    return;
  }
  const std::string_view name = std::string_view(item).substr(item.starts_with("file://") ? 7 : 0);
  const std::optional<fs::path> path = context.root.find(name);
  std::error_code ignored;
  if (path && is_directory(*path, ignored)) {
    for (fs::path& file : train::pictures_in(*path)) {
      std::string uri = (fs::path(item) / file.filename()).string();
      sources.push_back(file_source(std::move(uri), std::move(file)));
    }
  } else if (path && exists(*path, ignored)) {
    sources.push_back(file_source(std::move(item), *path));
  } else if (std::optional<std::string> bytes = from_base64(item)) {
    sources.push_back({std::to_string(index), {}, [held = std::move(*bytes)](std::string_view) {
                         return decode_picture(held);
                       }});
  } else {
    fail("'{:.80}' is no file within the server's root, and is not base64", item);
  }
}

}  // namespace

std::vector<Source> find_sources(const Context& context, std::vector<std::string> data) {
  std::vector<Source> sources;
  for (size_t index = 0; index < data.size(); ++index) {
    with_code(kInputError, [&] {
      with_context(fmt::format("data[{}]", index),
                   [&] { add_sources(context, std::move(data[index]), index, sources); });
      if (std::ssize(sources) > kMaxPictures) fail("there are over {} pictures", kMaxPictures);
    });
  }
  if (sources.empty()) throw Fault(400, 1001, "there is no picture");
  return sources;
}

}  // namespace lamina::serve
