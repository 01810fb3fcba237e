#include "serve/traffic.h"

#include "profile/profiler.h"
#include "profile/statistics.h"

namespace lamina::serve {
namespace {

constexpr size_t kRemembered = 128;

template <class Time>
Timing timing_of(const std::deque<Stages>& inputs, const Time& time) {
  std::vector<double> times;
  times.reserve(inputs.size());
  for (const Stages& stages : inputs) times.push_back(std::invoke(time, stages));
  return summarize(std::move(times));
}

void put_first(Profile& profile, const std::vector<LayerRecord>& rows) {
  const auto shift = std::ssize(rows);
  for (LayerRecord& row : profile.layers) {
    row.index += shift;
    for (int64_t& input : row.inputs) input += shift;
  }
  for (TensorRecord& tensor : profile.tensors) {
    tensor.first_row += shift;
    tensor.last_row += shift;
  }
  profile.layers.insert(profile.layers.begin(), rows.begin(), rows.end());
}

}  // namespace

void Traffic::add(const std::shared_ptr<const CompiledModel>& model, bool is_batch,
                  std::vector<double> step_ms, std::span<const Stages> inputs) {
  const std::lock_guard lock(mutex_);
  Recent& recent = recent_[is_batch];
  if (recent.model != model) recent = {model};
  if (!step_ms.empty()) recent.runs.push_back(std::move(step_ms));
  if (recent.runs.size() > kRemembered) recent.runs.pop_front();
  for (const Stages& stages : inputs) {
    recent.inputs.push_back(stages);
    if (recent.inputs.size() > kRemembered) recent.inputs.pop_front();
    batched_share_ += ((is_batch ? 1 : 0) - batched_share_) / kRemembered;
  }
}

std::optional<Profile> Traffic::profile(const Session& session,
                                        std::optional<bool> of_batches) const {
  std::unique_lock lock(mutex_);
  const Recent recent = recent_[of_batches.value_or(batched_share_ > 0.5)];
  lock.unlock();
  if (recent.runs.empty()) return std::nullopt;
  Profile result =
      profile_of_runs(session, *recent.model, {recent.runs.begin(), recent.runs.end()});
  const auto row = [&](int64_t index, const char* name, const char* type, double Stages::* time) {
    return LayerRecord{
        .index = index, .name = name, .type = type, .timing = timing_of(recent.inputs, time)};
  };
  put_first(result, {row(0, "decode", "Decoding", &Stages::decode_ms),
                     row(1, "preprocess", "Preprocessing", &Stages::preprocess_ms),
                     row(2, "queue", "Queueing", &Stages::queue_ms)});
  result.total.timing = timing_of(recent.inputs, [](const Stages& stages) {
    return stages.decode_ms + stages.preprocess_ms + stages.queue_ms + stages.run_ms;
  });
  result.notes.emplace_back(
      "Live traffic: the times are those that one input met on its way, so the rates leave out "
      "what the server did meanwhile.");
  return result;
}

}  // namespace lamina::serve
