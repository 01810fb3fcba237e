#pragma once

#include <functional>

#include "profile/record.h"
#include "runtime/session.h"

namespace lamina {

struct ProfileOptions {
  bool fuse = true;                  // without it, there is one row for each source layer
  bool backward = false;             // times a step of training, and not inference
  std::optional<int64_t> runs;       // by default, as many as make the median steady
  std::function<void()> before_run;  // is not timed, and may throw to stop the profile
};

ModelRecord describe_model(const Session& session, const CompiledModel& model);

// The rows of runs that have happened, given the time of each of their steps. It has no total.
Profile profile_of_runs(const Session& session, const CompiledModel& model,
                        const std::vector<std::vector<double>>& runs);

// Times every layer of the session's network. Inputs that are not given get seeded values.
Profile profile(const Session& session, const TensorMap& inputs = {},
                const ProfileOptions& options = {});

}  // namespace lamina
