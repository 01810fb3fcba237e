#include <fmt/format.h>
#include <libpq-fe.h>

#include <array>
#include <charconv>

#include "core/overloaded.h"
#include "hub/database.h"

namespace lamina::hub {
namespace {

// PostgreSQL's own numbers for its types.
constexpr Oid kBigint = 20;
constexpr Oid kInteger = 23;
constexpr Oid kDouble = 701;

// The first line says what went wrong, and the rest quote the statement.
[[noreturn]] void refuse(std::string_view message) {
  throw DatabaseError(std::string(message.substr(0, message.find('\n'))));
}

template <class Number>
Number parse(std::string_view text) {
  Number number{};
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

Value cell(const PGresult* result, int row, int column) {
  if (PQgetisnull(result, row, column) != 0) return {};
  const std::string_view text(PQgetvalue(result, row, column), PQgetlength(result, row, column));
  const Oid type = PQftype(result, column);
  if (type == kBigint || type == kInteger) return parse<int64_t>(text);
  if (type == kDouble) return parse<double>(text);
  return std::string(text);
}

class Postgresql final : public Database {
 public:
  explicit Postgresql(const std::string& url) {
    // libpq's message would quote the URL, with its password.
    PQconninfoOption* options = PQconninfoParse(url.c_str(), nullptr);
    if (options == nullptr) refuse("expected postgresql://USER:PASSWORD@HOST:PORT/DATABASE");
    PQconninfoFree(options);
    // Of these, the URL overrides those before it.
    const std::array<const char*, 5> keys{"connect_timeout", "application_name", "dbname",
                                          "client_encoding"};
    const std::array<const char*, 5> values{"10", "lamina hub", url.c_str(), "UTF8"};
    connection_.reset(PQconnectdbParams(keys.data(), values.data(), 1));
    if (PQstatus(connection_.get()) != CONNECTION_OK) refuse(PQerrorMessage(connection_.get()));
    query("SET client_min_messages = error", {});
    // Compiling a query takes longer than any of ours runs.
    query("SET jit = off", {});
  }

  Rows query(const std::string& sql, const Values& parameters) override {
    std::vector<std::string> numbers(parameters.size());
    std::vector<const char*> texts;
    for (const Value& value : parameters) {
      texts.push_back(std::visit(Overloaded{[](std::monostate) -> const char* { return nullptr; },
                                            [](const std::string& text) { return text.c_str(); },
                                            [&](auto number) {
                                              numbers[texts.size()] = fmt::to_string(number);
                                              return numbers[texts.size()].c_str();
                                            }},
                                 value));
    }
    const std::unique_ptr<PGresult, void (*)(PGresult*)> result(
        PQexecParams(connection_.get(), sql.c_str(), static_cast<int>(texts.size()), nullptr,
                     texts.data(), nullptr, nullptr, 0),
        PQclear);
    const ExecStatusType status = PQresultStatus(result.get());
    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) {
      refuse(PQerrorMessage(connection_.get()));
    }
    Rows rows;
    const int width = PQnfields(result.get());
    for (int i = 0; i < width; ++i) rows.columns.emplace_back(PQfname(result.get(), i));
    for (int row = 0; row < PQntuples(result.get()); ++row) {
      Values& values = rows.values.emplace_back();
      for (int i = 0; i < width; ++i) values.push_back(cell(result.get(), row, i));
    }
    return rows;
  }

  // At this level, each statement sees what the lock's last holder wrote.
  void begin_writing() override {
    query("BEGIN ISOLATION LEVEL READ COMMITTED", {});
    query("SET LOCAL synchronous_commit = on", {});
    query("SELECT pg_advisory_xact_lock(hashtext('lamina hub'))", {});
  }

  // A server that stops sends a last message, so it takes a second read to reach the end.
  bool is_connected() override {
    PQconsumeInput(connection_.get());
    return PQconsumeInput(connection_.get()) == 1;
  }

 private:
  std::unique_ptr<PGconn, void (*)(PGconn*)> connection_{nullptr, PQfinish};
};

}  // namespace
}  // namespace lamina::hub

void lamina_connect(const std::string& address, std::unique_ptr<lamina::hub::Database>& database) {
  database = std::make_unique<lamina::hub::Postgresql>(address);
}
