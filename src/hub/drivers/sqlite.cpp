#include <fmt/core.h>
#include <sqlite3.h>

#include <filesystem>

#include "core/overloaded.h"
#include "hub/database.h"

namespace lamina::hub {
namespace {

constexpr int kBusyMilliseconds = 60'000;

int bind(sqlite3_stmt* statement, int place, const Value& value) {
  return std::visit(
      Overloaded{[&](std::monostate) { return sqlite3_bind_null(statement, place); },
                 [&](int64_t number) { return sqlite3_bind_int64(statement, place, number); },
                 [&](double number) { return sqlite3_bind_double(statement, place, number); },
                 [&](const std::string& text) {
                   return sqlite3_bind_text64(statement, place, text.data(), text.size(),
                                              SQLITE_STATIC, SQLITE_UTF8);
                 }},
      value);
}

Value column(sqlite3_stmt* statement, int place) {
  switch (sqlite3_column_type(statement, place)) {
    case SQLITE_NULL: return {};
    case SQLITE_INTEGER: return static_cast<int64_t>(sqlite3_column_int64(statement, place));
    case SQLITE_FLOAT: return sqlite3_column_double(statement, place);
    default:
      const auto* text = static_cast<const char*>(sqlite3_column_blob(statement, place));
      return std::string(text, text + sqlite3_column_bytes(statement, place));
  }
}

class Sqlite final : public Database {
 public:
  explicit Sqlite(const std::string& path) {
    // SQLite gives ":memory:" and "file:..." meanings of their own, and keeps nothing of the first.
    sqlite3* opened = nullptr;
    const int status = sqlite3_open(std::filesystem::absolute(path).c_str(), &opened);
    connection_.reset(opened);
    check(status);
    sqlite3_busy_timeout(opened, kBusyMilliseconds);
    query("PRAGMA journal_mode = WAL", {});
    query("PRAGMA synchronous = FULL", {});
    query("PRAGMA cache_size = -32000", {});  // in kB
  }

  Rows query(const std::string& sql, const Values& parameters) override {
    sqlite3_stmt* statement = nullptr;
    check(sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &statement, nullptr));
    const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
    for (size_t i = 0; i < parameters.size(); ++i) {
      const int place = sqlite3_bind_parameter_index(statement, fmt::format("${}", i + 1).c_str());
      check(bind(statement, place, parameters[i]));
    }
    Rows rows;
    const int width = sqlite3_column_count(statement);
    for (int i = 0; i < width; ++i) rows.columns.emplace_back(sqlite3_column_name(statement, i));
    while (check(sqlite3_step(statement)) == SQLITE_ROW) {
      Values& row = rows.values.emplace_back();
      for (int i = 0; i < width; ++i) row.push_back(column(statement, i));
    }
    return rows;
  }

  void begin_writing() override { query("BEGIN IMMEDIATE", {}); }

  bool is_connected() override { return true; }

 private:
  int check(int status) const {
    if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return status;
    throw DatabaseError(sqlite3_errmsg(connection_.get()));
  }

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_{nullptr, sqlite3_close};
};

}  // namespace
}  // namespace lamina::hub

void lamina_connect(const std::string& address, std::unique_ptr<lamina::hub::Database>& database) {
  database = std::make_unique<lamina::hub::Sqlite>(address);
}
