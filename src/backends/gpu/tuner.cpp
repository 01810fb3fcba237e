#include "backends/gpu/tuner.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "backends/gpu/kernels/kernels.h"
#include "backends/gpu/kernels/source.h"
#include "backends/reference/elements.h"
#include "core/error.h"
#include "core/parallel.h"

namespace lamina::gpu {
namespace {

std::string describe(const Convolution& convolution) {
  const Window window = convolution.window();
  std::string text = fmt::format("{} groups {} aligned {} in place {} fixed {} window",
                                 op_name(convolution.task.op), convolution.groups(),
                                 convolution.aligned, convolution.in_place, convolution.fixed);
  for (const Pair& pair : {window.strides, window.dilations, window.pad_begin, window.pad_end}) {
    text += fmt::format(" {},{}", pair[0], pair[1]);
  }
  const auto add = [&](const View& view) {
    text += fmt::format("\n{} {} by {}", to_string(view.dtype), to_string(view.shape),
                        fmt::join(view.strides, ","));
  };
  for (const std::optional<Operand>& input : convolution.task.inputs) {
    if (input) add(input->view);
  }
  for (const View& output : convolution.task.outputs) add(output);
  for (const auto& [channels, last] : convolution.parts()) {
    text += fmt::format(" {} {} {}", to_string(last.kind), last.alpha, last.beta);
  }
  return text;
}

// A task's operands with seeded values, on which to try routines.
class Trial {
 public:
  Trial(Device& device, const Task& task, bool in_place, size_t scratch_bytes)
      : device_(device), queue_(device.make_queue()), in_place_(in_place) {
    for (const std::optional<Operand>& input : task.inputs) {
      if (input) add(input->view);
    }
    if (in_place) {
      arguments_.push_back(arguments_.back());
    } else {
      for (const View& output : task.outputs) add(output);
    }
    memory_.push_back(device.allocate(scratch_bytes));
    arguments_.push_back({memory_.back().get()});
  }

  // All bits set are NaN in every float type.
  void put_nan(size_t input) {
    static constexpr uint32_t kBits = UINT32_MAX;
    queue_->upload(arguments_[input], &kBits, size_of(views_[input].dtype));
  }

  // The start of the last output.
  std::vector<double> result(const Routine& routine) {
    constexpr int64_t kCompared = 1 << 16;
    fill(views_.size() - 1);  // or a candidate that writes nothing would pass
    packing_each_time(routine).launch(*queue_, arguments_);
    const View& view = views_.back();
    Tensor start = Tensor::uninitialized({view.dtype, {std::min(reach(view).end, kCompared)}});
    queue_->download(start.mutable_data(), arguments_[views_.size() - 1], start.byte_size());
    queue_->finish();
    std::vector<double> values(start.size());
    const reference::ElementReader reader(start);
    for (int64_t index = 0; index < start.size(); ++index)
      values[index] = reader.get<double>(index);
    return values;
  }

  // Launches are chained as in a network, so that the time includes that between two kernels.
  // Fixed weights are not packed again, after `result` has left them in scratch.
  double time_ms(const Routine& given, bool fixed) {
    constexpr double kLongMs = 0.1;
    Routine routine = given;
    for (Conversion& conversion : routine.packing) {
      if (fixed) conversion.launch = [](Queue&, std::span<const Address>) {};
    }
    routine = packing_each_time(routine);
    const double rough_ms = time_chain_ms(routine, 2);
    return rough_ms > kLongMs ? rough_ms : time_chain_ms(routine, 16);
  }

 private:
  void add(const View& view) {
    memory_.push_back(device_.allocate(filled(view) * size_of(view.dtype)));
    arguments_.push_back({memory_.back().get()});
    views_.push_back(view);
    fill(views_.size() - 1);
  }

  // A few sizes, so that a few kernels fill them all.
  static int64_t filled(const View& view) { return std::bit_ceil<uint64_t>(reach(view).end); }

  void fill(size_t index) {
    const View& view = views_[index];
    device_.compile(generate_noise(view.dtype, filled(view), 0.25F))(*queue_,
                                                                     {&arguments_[index], 1});
  }

  double time_chain_ms(const Routine& routine, size_t length) {
    constexpr int kRepeats = 5;
    std::vector<Node> chain(length, {routine.name, [&] { routine.launch(*queue_, arguments_); }});
    for (size_t index = 1; index < length; ++index) chain[index].after = {index - 1};
    const std::function<void()> replay = queue_->record(chain);
    // All are enqueued ahead, so that the device does not wait for the host between the marks.
    for (int repeat = 0; repeat <= kRepeats; ++repeat) {
      replay();
      queue_->mark(repeat);
    }
    queue_->finish();
    double least = INFINITY;
    for (int repeat = 0; repeat < kRepeats; ++repeat) {
      least = std::min(least, queue_->elapsed_ms(repeat, repeat + 1));
    }
    return least / static_cast<double>(length);
  }

  Device& device_;
  std::vector<Memory> memory_;
  std::unique_ptr<Queue> queue_;
  bool in_place_;
  std::vector<View> views_;
  std::vector<Address> arguments_;
};

// A library's engine that ignores a pitch, cannot work in place or drops a NaN is not used.
bool agree(const std::vector<double>& actual, const std::vector<double>& expected,
           double tolerance) {
  double error = 0;
  double norm = 0;
  for (size_t index = 0; index < actual.size(); ++index) {
    if (std::isnan(expected[index]) != std::isnan(actual[index])) return false;
    if (!std::isfinite(expected[index])) continue;
    error += std::pow(actual[index] - expected[index], 2);
    norm += std::pow(expected[index], 2);
  }
  return error <= tolerance * tolerance * norm;
}

double tolerance_of(const Convolution& convolution, Precision precision) {
  if (precision != Precision::f32) return 1e-2;
  return convolution.is_weight_gradient() ? 1e-4 : 2e-5;  // whose sums have a million terms
}

std::optional<Routine> build_first(const std::vector<Candidate>& candidates,
                                   std::string_view prefix) {
  for (const Candidate& candidate : candidates) {
    if (!(candidate.id + ":").starts_with(prefix)) continue;
    if (std::optional<Routine> routine = candidate.build()) return routine;
  }
  return std::nullopt;
}

}  // namespace

Tuner::Tuner(Device& device, Precision precision) : device_(device), precision_(precision) {
  if (const char* wish = std::getenv("LAMINA_GPU_KERNEL")) wish_ = wish;
}

Routine Tuner::best(const Convolution& convolution) {
  const DeviceInfo info = device_.info();
  std::string key = fmt::format("{} {} precision {}", LAMINA_VERSION, info.description,
                                static_cast<int>(precision_));
  for (const auto& [name, version] : info.libraries) key += fmt::format(", {} {}", name, version);
  key += "\n" + describe(convolution);
  return chosen_.get(key, [&] { return search(convolution, key); });
}

std::vector<Candidate> Tuner::candidates(const Convolution& convolution) {
  if (convolution.is_weight_gradient()) {
    std::vector<Candidate> all = shared_weight_gradients(convolution, device_);
    for (Candidate& more : device_.weight_gradients(convolution)) all.push_back(std::move(more));
    return all;
  }
  std::vector<Candidate> all = device_.candidates(convolution);
  if (convolution.groups() > 1 && device_.tunes()) {
    const auto direct = [this, convolution] {
      return Routine{"direct", device_.compile(generate(convolution.task, convolution.aligned))};
    };
    all.insert(all.begin(), {"direct", direct});
  }
  // With few pixels, the cost of a launch outweighs any gain from a better kernel for each part.
  constexpr int64_t kManyPixels = 4096;
  if (convolution.parts().size() > 1 && convolution.aligned && convolution.pixels() > kManyPixels) {
    all.push_back({"part by part", [this, convolution] { return part_by_part(convolution); }});
  }
  return all;
}

double Tuner::time_ms(const Task& task, const Routine& routine) {
  const std::lock_guard lock(measuring_);
  return Trial(device_, task, false, packing_each_time(routine).scratch_bytes)
      .time_ms(routine, true);
}

// The entry on disk has a line for each candidate, the fastest first.
Routine Tuner::search(const Convolution& convolution, const std::string& key) {
  const std::vector<Candidate> all = candidates(convolution);
  if (std::optional<Routine> wished = wish_.empty() ? std::nullopt : build_first(all, wish_)) {
    return *wished;
  }
  if (all.size() == 1 || !device_.tunes()) return all.front().build().value();
  std::string full_key = key;
  for (const Candidate& candidate : all) full_key += "; " + candidate.id;
  if (const std::optional<std::string> known = read_cache("choices", full_key)) {
    const std::string fastest = known->substr(0, known->find(':') + 1);
    if (std::optional<Routine> routine = build_first(all, fastest)) return *routine;
  }

  // A driver may refuse to compile or launch a large tile. Only the first candidate is needed.
  const auto unless_refused = [](size_t index, const auto& attempt) {
    try {
      attempt();
    } catch (const Error&) {
      if (index == 0) throw;
    }
  };
  std::vector<std::optional<Routine>> built(all.size());
  in_parallel(all.size(), all.size(), [&](size_t index) {
    unless_refused(index, [&] { built[index] = all[index].build(); });
  });
  size_t scratch_bytes = 0;
  for (const std::optional<Routine>& routine : built) {
    if (routine) scratch_bytes = std::max(scratch_bytes, packing_each_time(*routine).scratch_bytes);
  }

  const std::lock_guard lock(measuring_);
  Trial trial(device_, convolution.task, convolution.in_place, scratch_bytes);
  if (convolution.task.input(kBias) != nullptr) trial.put_nan(kBias);
  const std::vector<double> expected = trial.result(built.front().value());
  std::vector<std::pair<double, size_t>> ranking;
  for (size_t index = 0; index < all.size(); ++index) {
    if (!built[index]) continue;
    unless_refused(index, [&] {
      const bool right = index == 0 || agree(trial.result(*built[index]), expected,
                                             tolerance_of(convolution, precision_));
      ranking.emplace_back(right ? trial.time_ms(*built[index], convolution.fixed) : INFINITY,
                           index);
    });
  }
  std::sort(ranking.begin(), ranking.end());
  std::string table;
  for (const auto& [ms, index] : ranking) {
    table += fmt::format("{}: {:.4f} ms, {}\n", all[index].id, ms, built[index]->name);
  }
  write_cache("choices", full_key, table);
  return built[ranking.front().second].value();
}

Routine Tuner::part_by_part(const Convolution& convolution) {
  struct Part {
    Launch launch;
    size_t weights_offset;
    size_t bias_offset;
  };
  std::vector<Part> parts;
  Routine whole;
  size_t bias_offset = 0;
  for (const auto& [channels, activation] : convolution.parts()) {
    Convolution part = convolution;
    part.task.op = Conv{convolution.window(), 1, activation};
    part.task.outputs = {convolution.task.outputs[parts.size()]};
    for (const size_t index : {kWeights, kBias}) part.task.inputs[index]->view.shape[0] = channels;
    part.aligned = bias_offset % kVectorBytes == 0;
    const Routine routine = packing_each_time(best(part));
    whole.name += (parts.empty() ? "" : " + ") + routine.name;
    whole.scratch_bytes = std::max(whole.scratch_bytes, routine.scratch_bytes);
    parts.push_back({routine.launch, bias_offset * part.input(kWeights).strides[0], bias_offset});
    bias_offset += part.input(kBias).byte_size();
  }
  whole.launch = [parts](Queue& queue, std::span<const Address> at) {
    for (size_t index = 0; index < parts.size(); ++index) {
      const Part& part = parts[index];
      part.launch(queue,
                  std::array{at[kData], at[kWeights] + part.weights_offset,
                             at[kBias] + part.bias_offset, at[kBias + 1 + index], at.back()});
    }
  };
  return whole;
}

}  // namespace lamina::gpu
