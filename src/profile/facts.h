#pragma once

#include "profile/page.h"
#include "profile/record.h"

// The sentences around a report's tables.
namespace lamina {

Fact model_fact(const ModelRecord& model);
Fact seeded_weights_note(const ModelRecord& model);

// A start-up log has none.
bool has_times(const Profile& profile);

Facts headline(const Profile& profile);
Facts details(const Profile& profile);

}  // namespace lamina
