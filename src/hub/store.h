#pragma once

#include <mutex>

#include "hub/entry.h"

namespace lamina::hub {

// Which set-ups to look at.
struct Filter {
  Columns equal;                   // columns of `setups`, named by the program and never by a user
  std::vector<std::string> words;  // each must be in its description, in any letter case
};

// The results in a database. Any number of threads and processes may use one at once.
class Store {
 public:
  explicit Store(std::string address);

  // Keeps all of the entries or none. Tells for each whether it was new.
  std::vector<bool> add(const std::vector<Entry>& entries);

  // False if there is no such result.
  bool remove(const std::string& id);

  // The newest results, or those that follow the result `after`. Each has its set-up's fields.
  Rows results(const Filter& filter, const std::optional<std::string>& after, int64_t limit);
  int64_t count(const Filter& filter);

  // One row or none, with the record's text as "record".
  Rows result(const std::string& id);

  enum class Order : uint8_t { fastest, newest };
  Rows setups(const Filter& filter, Order order, int64_t limit);

  // The values that a column of `setups` has.
  Rows choices(std::string_view column, int64_t limit);

 private:
  template <class Work>
  auto with_connection(const Work& work);
  Rows query(const std::string& sql, const Values& parameters);

  std::string address_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Database>> idle_;
};

}  // namespace lamina::hub
