#pragma once

#include "profile/record.h"

namespace lamina {

// Takes folders and user@host addresses out of every text, so that the record may be shared.
// Layer names such as "/features/conv/Conv" are no paths, and stay. Scrubbing twice changes
// nothing.
void scrub(Profile& profile);

}  // namespace lamina
