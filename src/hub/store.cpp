#include "hub/store.h"

#include "core/error.h"
#include "hub/schema.h"
#include "profile/statistics.h"
#include "profile/text.h"

namespace lamina::hub {
namespace {

constexpr int64_t kSummarizedRuns = 1000;

constexpr std::string_view kSetupColumns =
    "s.model, s.engine, s.version, s.machine, s.device, s.precision, s.batch, s.threads, s.passes";
constexpr std::string_view kResultColumns =
    "r.id, r.date, r.received, r.license, r.time_ms, s.id AS setup";

// Collects a statement's parameters.
struct Parameters {
  Values values;

  std::string add(Value value) {
    values.push_back(std::move(value));
    return fmt::format("${}", values.size());
  }
};

std::string containing(std::string_view word) {
  std::string pattern = "%";
  for (const char c : searchable(word)) {
    if (c == '%' || c == '_' || c == '!') pattern += '!';
    pattern += c;
  }
  return pattern + '%';
}

// On `setups`. Empty for a filter that lets all through.
std::string condition(const Filter& filter, Parameters& parameters) {
  std::vector<std::string> tests;
  for (const auto& [column, value] : filter.equal) {
    tests.push_back(column + " = " + parameters.add(value));
  }
  for (const std::string& word : filter.words) {
    tests.push_back("words LIKE " + parameters.add(containing(word)) + " ESCAPE '!'");
  }
  return join(tests, " AND ");
}

std::string where(const std::string& test) { return test.empty() ? "" : "WHERE " + test; }

std::optional<int64_t> first_number(const Rows& rows) {
  if (rows.values.empty()) return std::nullopt;
  return std::get<int64_t>(rows.values[0][0]);
}

std::optional<int64_t> number_of(Database& database, const char* table, const std::string& id) {
  return first_number(
      database.query(fmt::format("SELECT number FROM {} WHERE id = $1", table), {id}));
}

// Writers take turns, so the next number is free.
int64_t insert(Database& database, const char* table, const std::string& id, Columns columns) {
  columns["id"] = id;
  Parameters parameters;
  std::vector<std::string> names;
  std::vector<std::string> places;
  for (auto& [name, value] : columns) {
    names.push_back(name);
    places.push_back(parameters.add(std::move(value)));
  }
  return *first_number(database.query(
      fmt::format("INSERT INTO {0} (number, {1}) "
                  "VALUES ((SELECT COALESCE(MAX(number), 0) + 1 FROM {0}), {2}) RETURNING number",
                  table, join(names), join(places)),
      parameters.values));
}

// Returns the number of the result's set-up.
int64_t insert(Database& database, const Entry& entry) {
  std::optional<int64_t> setup = number_of(database, "setups", entry.setup_id);
  if (!setup) {
    Columns columns = entry.setup;
    columns["repetitions"] = int64_t{0};
    setup = insert(database, "setups", entry.setup_id, columns);
  }
  Columns columns = entry.result;
  columns["setup"] = *setup;
  const int64_t result = insert(database, "results", entry.id, columns);
  database.query("INSERT INTO records VALUES ($1, $2)", {result, entry.json});
  return *setup;
}

// A result that is pushed again may gain a licence, but others may rely on one that it has.
void settle_license(Database& database, const Entry& entry) {
  const Value& wanted = entry.result.at("license");
  const Values stored =
      database.query("SELECT number, license FROM results WHERE id = $1", {entry.id}).values.at(0);
  if (wanted == Value() || wanted == stored[1]) return;
  if (const auto* license = std::get_if<std::string>(&stored[1])) {
    fail("the result {} is stored under the licence '{}': delete it to change that", entry.id,
         *license);
  }
  database.query("UPDATE results SET license = $2 WHERE number = $1", {stored[0], wanted});
  database.query("UPDATE records SET json = $2 WHERE result = $1", {stored[0], entry.json});
}

// Keeps a set-up's figures in step with its results, so that no reader has to add them up.
void refresh(Database& database, int64_t setup, int64_t added) {
  const Rows runs = database.query(
      "SELECT time_ms, date FROM results WHERE setup = $1 ORDER BY date DESC, number DESC LIMIT $2",
      {setup, kSummarizedRuns});
  if (runs.values.empty()) {
    database.query("DELETE FROM setups WHERE number = $1", {setup});
    return;
  }
  std::vector<double> times;
  for (const Values& run : runs.values) {
    if (const auto* ms = std::get_if<double>(&run.front())) times.push_back(*ms);
  }
  Values values{setup, added, runs.values[0][1], {}, {}, {}};
  if (!times.empty()) {
    const Timing timing = summarize(std::move(times));
    values[3] = *timing.min_ms;
    values[4] = *timing.expected_ms;
    values[5] = *timing.max_ms;
  }
  database.query(
      "UPDATE setups SET repetitions = repetitions + $2, latest = $3, min_ms = $4, "
      "expected_ms = $5, max_ms = $6 WHERE number = $1",
      values);
}

}  // namespace

// A connection whose work throws is closed, which undoes its transaction.
template <class Work>
auto Store::with_connection(const Work& work) {
  std::unique_ptr<Database> database;
  std::unique_lock lock(mutex_);
  if (!idle_.empty()) {
    database = std::move(idle_.back());
    idle_.pop_back();
  }
  lock.unlock();
  if (!database || !database->is_connected()) database = connect(address_);
  auto outcome = work(*database);
  lock.lock();
  idle_.push_back(std::move(database));
  return outcome;
}

Rows Store::query(const std::string& sql, const Values& parameters) {
  return with_connection([&](Database& database) { return database.query(sql, parameters); });
}

Store::Store(std::string address) : address_(std::move(address)) {
  with_context(fmt::format("cannot use the database '{}'", public_name(address_)),
               [&] { migrate(*idle_.emplace_back(connect(address_))); });
}

std::vector<bool> Store::add(const std::vector<Entry>& entries) {
  return with_connection([&](Database& database) {
    std::vector<bool> created;
    std::map<int64_t, int64_t> added;  // to each set-up
    database.begin_writing();
    for (const Entry& entry : entries) {
      created.push_back(!number_of(database, "results", entry.id));
      if (created.back()) {
        ++added[insert(database, entry)];
      } else {
        settle_license(database, entry);
      }
    }
    for (const auto& [setup, count] : added) refresh(database, setup, count);
    database.query("COMMIT", {});
    return created;
  });
}

bool Store::remove(const std::string& id) {
  return with_connection([&](Database& database) {
    database.begin_writing();
    database.query("DELETE FROM records WHERE result IN (SELECT number FROM results WHERE id = $1)",
                   {id});
    const auto setup =
        first_number(database.query("DELETE FROM results WHERE id = $1 RETURNING setup", {id}));
    if (setup) refresh(database, *setup, -1);
    database.query("COMMIT", {});
    return setup.has_value();
  });
}

// The inner query finds the page in an index, and only its rows are then read and joined.
Rows Store::results(const Filter& filter, const std::optional<std::string>& after, int64_t limit) {
  Parameters parameters;
  std::vector<std::string> tests;
  if (const std::string test = condition(filter, parameters); !test.empty()) {
    tests.push_back(fmt::format("setup IN (SELECT number FROM setups WHERE {})", test));
  }
  if (after) {
    tests.push_back(fmt::format("(date, number) < (SELECT date, number FROM results WHERE id = {})",
                                parameters.add(*after)));
  }
  const std::string sql = fmt::format(
      "SELECT {}, {} FROM "
      "(SELECT number FROM results {} ORDER BY date DESC, number DESC LIMIT {}) AS page "
      "JOIN results r ON r.number = page.number JOIN setups s ON s.number = r.setup "
      "ORDER BY r.date DESC, r.number DESC",
      kResultColumns, kSetupColumns, where(join(tests, " AND ")), limit);
  return query(sql, parameters.values);
}

int64_t Store::count(const Filter& filter) {
  Parameters parameters;
  const std::string sql = "SELECT CAST(COALESCE(SUM(repetitions), 0) AS BIGINT) FROM setups " +
                          where(condition(filter, parameters));
  return *first_number(query(sql, parameters.values));
}

Rows Store::result(const std::string& id) {
  return query(fmt::format("SELECT {}, {}, records.json AS record FROM results r "
                           "JOIN setups s ON s.number = r.setup "
                           "JOIN records ON records.result = r.number WHERE r.id = $1",
                           kResultColumns, kSetupColumns),
               {id});
}

Rows Store::setups(const Filter& filter, Order order, int64_t limit) {
  Parameters parameters;
  const std::string sql = fmt::format(
      "SELECT s.id, s.series, {}, s.details, s.repetitions, s.latest, s.min_ms, s.expected_ms, "
      "s.max_ms, s.expected_ms / COALESCE(NULLIF(s.batch, 0), 1) AS input_ms "
      "FROM setups s {} ORDER BY {}, s.number DESC LIMIT {}",
      kSetupColumns, where(condition(filter, parameters)),
      order == Order::fastest ? "s.passes, input_ms NULLS LAST" : "s.latest DESC", limit);
  return query(sql, parameters.values);
}

// Steps through the column's index from value to value, where DISTINCT would read every row.
Rows Store::choices(std::string_view column, int64_t limit) {
  return query(fmt::format("WITH RECURSIVE found (choice) AS (SELECT MIN({0}) FROM setups "
                           "UNION ALL SELECT (SELECT MIN({0}) FROM setups WHERE {0} > choice) "
                           "FROM found WHERE choice IS NOT NULL) "
                           "SELECT choice AS {0} FROM found WHERE choice IS NOT NULL LIMIT {1}",
                           column, limit),
               {});
}

}  // namespace lamina::hub
