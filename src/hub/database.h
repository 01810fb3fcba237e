#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "lamina/error.h"

// The seam between the hub and a database. The hub's SQL is what SQLite and PostgreSQL share.
namespace lamina::hub {

using Value = std::variant<std::monostate, int64_t, double, std::string>;
using Values = std::vector<Value>;

struct Rows {
  std::vector<std::string> columns;
  std::vector<Values> values;
};

class [[gnu::visibility("default")]] DatabaseError : public Error {
 public:
  using Error::Error;
};

// One connection, for one thread at a time. Closing it undoes a transaction that is still open.
class Database {
 public:
  virtual ~Database() = default;

  // Runs one statement, in which $1 stands for the first parameter.
  virtual Rows query(const std::string& sql, const Values& parameters) = 0;

  // Begins a transaction once no other writer, of any process, has one. Readers never wait.
  // When COMMIT returns, what was written is on disk.
  virtual void begin_writing() = 0;

  // False once a server has hung up.
  virtual bool is_connected() = 0;
};

// `address` is a postgresql:// URL, or the path of an SQLite file, which is made if it is missing.
std::unique_ptr<Database> connect(const std::string& address);

// The address without a URL's password and options.
std::string public_name(const std::string& address);

}  // namespace lamina::hub

// What a driver's module exports. It is built with the program that loads it.
extern "C" [[gnu::visibility("default")]] void lamina_connect(
    const std::string& address, std::unique_ptr<lamina::hub::Database>& database);
