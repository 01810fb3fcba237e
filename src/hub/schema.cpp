#include "hub/schema.h"

#include "core/error.h"

namespace lamina::hub {
namespace {

using Migration = std::vector<const char*>;

// The schema's version is how many of these have run. Add to the end, and change none.
std::vector<Migration> migrations() {
  return {
      // Filters read `setups` alone, and records lie apart so that lists never page them in.
      {R"(CREATE TABLE setups (
            number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, series TEXT NOT NULL,
            model TEXT, engine TEXT, version TEXT, machine TEXT, device TEXT, precision TEXT,
            batch BIGINT, threads BIGINT, passes TEXT NOT NULL, details TEXT, words TEXT NOT NULL,
            repetitions BIGINT NOT NULL, latest TEXT, min_ms DOUBLE PRECISION,
            expected_ms DOUBLE PRECISION, max_ms DOUBLE PRECISION))",
       R"(CREATE TABLE results (
            number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,
            setup INTEGER NOT NULL REFERENCES setups, date TEXT NOT NULL, received TEXT NOT NULL,
            license TEXT, time_ms DOUBLE PRECISION))",
       R"(CREATE TABLE records (
            result INTEGER PRIMARY KEY REFERENCES results, json TEXT NOT NULL))"},

      // Either index of `results` finds a page of a list without reading the table.
      {"CREATE INDEX results_by_date ON results (date, number, setup)",
       "CREATE INDEX results_by_setup ON results (setup, date, number)",
       "CREATE INDEX setups_by_series ON setups (series)",
       "CREATE INDEX setups_by_model ON setups (model)",
       "CREATE INDEX setups_by_engine ON setups (engine)",
       "CREATE INDEX setups_by_machine ON setups (machine)",
       "CREATE INDEX setups_by_device ON setups (device)",
       "CREATE INDEX setups_by_precision ON setups (precision)",
       "CREATE INDEX setups_by_batch ON setups (batch)"},
  };
}

}  // namespace

void migrate(Database& database) {
  const std::vector<Migration> steps = migrations();
  database.begin_writing();
  database.query("CREATE TABLE IF NOT EXISTS migrations (version INTEGER PRIMARY KEY)", {});
  const Rows done = database.query("SELECT COALESCE(MAX(version), 0) FROM migrations", {});
  int64_t version = std::get<int64_t>(done.values.at(0).at(0));
  if (version > std::ssize(steps)) {
    fail("its schema is version {}, and this release knows only up to {}: upgrade Lamina", version,
         steps.size());
  }
  while (version < std::ssize(steps)) {
    for (const char* statement : steps.at(version)) database.query(statement, {});
    database.query("INSERT INTO migrations VALUES ($1)", {++version});
  }
  database.query("COMMIT", {});
}

}  // namespace lamina::hub
