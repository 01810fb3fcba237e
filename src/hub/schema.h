#pragma once

#include "hub/database.h"

namespace lamina::hub {

// Brings an empty or older database to this release's schema, wholly or not at all. Refuses one
// that a later release has changed.
void migrate(Database& database);

}  // namespace lamina::hub
