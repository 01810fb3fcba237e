#pragma once

#include "profile/record.h"

namespace lamina::hub {

struct Pushed {
  std::string id;
  std::string url;
  bool created = false;  // otherwise the hub had it already
};

// Returns once the hub at `url` has the result on disk. Only the scrubbed record is sent.
Pushed push(Profile profile, std::string url, const std::string& token);

std::string to_json(const std::vector<Pushed>& results);

}  // namespace lamina::hub
