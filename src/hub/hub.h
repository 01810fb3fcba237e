#pragma once

#include <functional>
#include <string>
#include <vector>

namespace lamina::hub {

inline constexpr int kDefaultPort = 8090;

struct HubOptions {
  std::string database = "lamina-hub.db";  // or postgresql://...
  std::string host = "127.0.0.1";
  int port = kDefaultPort;
  std::string token;               // that writing needs
  std::vector<std::string> names;  // that browsers know it by, beyond the machine's own
  std::function<void(const std::string& url)> on_ready;
  std::function<void(std::string_view message)> on_fault;  // of the database, from any thread
};

// Serves until SIGTERM or SIGINT.
void serve(const HubOptions& options);

}  // namespace lamina::hub
