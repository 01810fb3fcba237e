#pragma once

#include <map>

#include "hub/database.h"
#include "profile/record.h"

namespace lamina::hub {

using Columns = std::map<std::string, Value>;

// A result as the hub keeps it.
struct Entry {
  std::string id;        // made from its content
  std::string setup_id;  // made from all that could change its time
  Columns result;        // of the table `results`
  Columns setup;         // of the table `setups`
  std::string json;
};

Entry make_entry(Profile profile);

// What a pusher adds to results that do not say it, or say it wrongly. Empty text changes nothing.
struct Labels {
  std::string model;
  std::string license;
};
void apply(const Labels& labels, Profile& profile);

// Text as the column `words` holds it, and as a search must give it.
std::string searchable(std::string_view text);

}  // namespace lamina::hub
