#include "hub/database.h"

#include <dlfcn.h>

#include "core/error.h"

namespace lamina::hub {
namespace {

bool is_url(const std::string& address) { return address.find("://") != std::string::npos; }

}  // namespace

std::unique_ptr<Database> connect(const std::string& address) {
  const bool is_postgresql =
      address.starts_with("postgresql://") || address.starts_with("postgres://");
  if (address.empty() || (is_url(address) && !is_postgresql)) {
    fail("expected the path of a file, or postgresql://...");
  }
  // The module stays loaded, since its code backs whatever it has made.
  void* module = dlopen(is_postgresql ? "liblamina_postgresql.so" : "liblamina_sqlite.so",
                        RTLD_NOW | RTLD_LOCAL);
  void* entry = module != nullptr ? dlsym(module, "lamina_connect") : nullptr;
  if (entry == nullptr) {
    fail("{}. It needs a build of Lamina that found {}", dlerror(),
         is_postgresql ? "libpq" : "SQLite");
  }
  std::unique_ptr<Database> database;
  reinterpret_cast<decltype(&lamina_connect)>(entry)(address, database);
  return database;
}

std::string public_name(const std::string& address) {
  if (!is_url(address)) return address;
  const size_t start = address.find("://") + 3;
  std::string rest = address.substr(start);
  // A query may hold a password with an "@" in it, and a password may hold a "?".
  if (rest.find('?') < rest.rfind('@') && rest.rfind('@') != std::string::npos) rest.clear();
  rest = rest.substr(rest.rfind('@') + 1);
  return address.substr(0, start) + rest.substr(0, rest.find('?'));
}

}  // namespace lamina::hub
