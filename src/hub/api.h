#pragma once

#include <nlohmann/json_fwd.hpp>

#include "http/message.h"
#include "hub/store.h"

// What the hub can tell, as docs/hub.md describes it. Pages draw the same JSON that the API gives.
namespace lamina::hub {

using Json = nlohmann::ordered_json;

Json list_results(Store& store, const http::Request& request);
Json list_choices(Store& store);
Json rank_setups(Store& store, const http::Request& request);
Json history(Store& store, const std::string& setup_id);

struct StoredResult {
  Profile profile;
  std::string record;   // as it was stored
  std::string summary;  // JSON: its line of a list, and its set-up's figures
};
StoredResult find_result(Store& store, const std::string& id);

// Those that "?results=ID,ID" names.
std::vector<StoredResult> results_to_compare(Store& store, const http::Request& request);

Json add_results(Store& store, const http::Request& request);
void remove_result(Store& store, const std::string& id);

}  // namespace lamina::hub
