#include "profile/facts.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "profile/findings.h"

namespace lamina {
namespace {

constexpr double kSumTolerance = 0.02;

// `pattern` filled with the formatted value, or nothing if that is absent.
template <class T, class Format>
std::string phrase(fmt::format_string<std::string> pattern, const std::optional<T>& value,
                   Format format) {
  return value ? fmt::format(pattern, format(*value)) : "";
}

auto count_of(std::string_view noun) {
  return [noun](int64_t count) { return plural(count, noun); };
}

std::string percent(double fraction) { return fmt::format("{:.1f}%", 100 * fraction); }

std::string time_line(const Profile& profile) {
  const double ms = profile.total.timing.time_ms.value_or(0);
  if (ms <= 0) return "";
  const auto per_second = [ms](double unit) {
    return
        [=](int64_t count) { return format_figure(static_cast<double>(count) / unit / ms * 1e3); };
  };
  return join({format_time(ms) + phrase(" ± {}", profile.total.timing.uncertainty, percent),
               phrase("{} inputs/s", profile.settings.batch, per_second(1)),
               phrase("{}", profile.flops(), format_flops) +
                   phrase(" at {} GFLOP/s", profile.flops(), per_second(1e9))});
}

std::string device_line(const Profile& profile) {
  const SettingsRecord& settings = profile.settings;
  const MachineRecord& machine = profile.machine;
  return join({machine.processor.empty() ? settings.device : machine.processor,
               machine.instruction_set, phrase("{}", settings.threads, count_of("thread")),
               settings.precision, settings.algorithms == "direct" ? "direct algorithms" : "",
               settings.fused.value_or(true) ? "" : "not fused"});
}

// What is known of the machine beyond the device that ran the layers.
std::string machine_line(const MachineRecord& machine) {
  std::vector<std::string> parts{machine.platform, machine.cpu, machine.gpu};
  std::erase(parts, machine.processor);
  return join(parts);
}

std::string directions_phrase(const Profile& profile) {
  LayerRecord backward;
  for (const LayerRecord& layer : profile.layers) {
    if (layer.direction == "backward") backward.add(layer);
  }
  return phrase("{} of that backward", backward.timing.time_ms, format_time);
}

std::string runs_line(const Profile& profile) {
  const Timing& timing = profile.total.timing;
  return join({phrase("{}", timing.repetitions, count_of("run")) +
                   phrase(" from {}", timing.min_ms, format_time) +
                   phrase(" to {}", timing.max_ms, format_time),
               phrase("{} expected", timing.expected_ms, format_time),
               has_times(profile) ? "rows add up to " + format_time(profile.layers_ms()) : "",
               directions_phrase(profile),
               phrase("{} unprofiled", profile.total.unprofiled_ms, format_time),
               phrase("{} without copies", profile.total.device_ms, format_time)});
}

std::string startup_line(const StartupRecord& startup) {
  return join({phrase("load {}", startup.load_ms, format_time),
               phrase("plan {}", startup.plan_ms, format_time),
               phrase("pack weights {}", startup.pack_ms, format_time),
               phrase("first run {}", startup.first_run_ms, format_time)});
}

std::string memory_line(const Profile& profile) {
  LayerRecord sum;
  for (const LayerRecord& layer : profile.layers) sum.add(layer);
  return join({phrase("{} of activations and scratch", profile.total.planned_bytes, format_bytes),
               phrase("{} held for backward", sum.held_bytes, format_bytes),
               phrase("{} of packed weights", sum.weight_bytes, format_bytes)});
}

std::string ceilings_line(const Ceilings& ceilings) {
  std::vector<std::string> parts{format_figure(ceilings.gflops) + " GFLOP/s"};
  for (const Ceilings::Level& level : ceilings.levels) {
    parts.push_back(level.name + " " + format_figure(level.gigabytes_per_second) + " GB/s");
  }
  return join(parts);
}

std::string software_line(const Profile& profile) {
  std::vector<std::string> parts{join({profile.engine.name, profile.engine.version}, " ")};
  for (const auto& [name, version] : profile.engine.libraries) {
    parts.push_back(join({name, version}, " "));
  }
  parts.push_back(join({profile.machine.os, profile.machine.architecture}, " "));
  return join(parts);
}

Fact noise_note(const TotalRecord& total) {
  if (!total.noisy.value_or(false)) return {};
  return {"Warning",
          "The machine was too noisy for steady times. Stop other work, or use fewer --threads.",
          Tone::warning};
}

Fact scale_note(const TotalRecord& total) {
  const double scale = total.row_scale.value_or(1);
  if (scale == 1) return {};
  return {"Note",
          fmt::format("Rows show their medians times {:.2f}, so as to add up to the median run.",
                      scale)};
}

Fact gap_note(const Profile& profile) {
  const double ms = profile.total.timing.time_ms.value_or(0);
  const double gap = ms - profile.layers_ms();
  if (ms <= 0 || gap <= kSumTolerance * ms) return {};
  return {"Note", fmt::format("{} of a run is spent outside its layers.", format_time(gap))};
}

}  // namespace

Fact model_fact(const ModelRecord& model) {
  const bool named_after_file = model.file.starts_with(model.name + '.');
  return {"Model", join({named_after_file ? "" : model.name, model.version, model.file,
                         format_tensors(model.inputs),
                         phrase("{} parameters", model.parameters, format_count)})};
}

Fact seeded_weights_note(const ModelRecord& model) {
  const int64_t count = model.seeded_layer_count.value_or(0);
  if (count == 0) return {};
  return {"Note", fmt::format("Weights are seeded, not trained, in {}: fit for timing, not "
                              "for results.",
                              plural(count, "layer"))};
}

bool has_times(const Profile& profile) {
  return std::any_of(profile.layers.begin(), profile.layers.end(),
                     [](const LayerRecord& layer) { return layer.timing.time_ms.has_value(); });
}

Facts headline(const Profile& profile) {
  Fact model = model_fact(profile.model);
  if (profile.model.inputs.empty() && profile.settings.batch) {
    model.text = join({model.text, fmt::format("batch {}", *profile.settings.batch)});
  }
  return {{"Source", profile.source.empty() ? "" : join({profile.source, profile.date})},
          model,
          {"Device", device_line(profile)},
          {"Time", time_line(profile), Tone::strong}};
}

Facts details(const Profile& profile) {
  Facts facts{{"Timing", runs_line(profile)},
              {"Start-up", startup_line(profile.startup)},
              {"Memory", memory_line(profile)},
              {"Ceilings", phrase("{}", profile.machine.ceilings, ceilings_line)},
              {"Machine", machine_line(profile.machine)},
              {"Software", software_line(profile)},
              seeded_weights_note(profile.model),
              scale_note(profile.total),
              gap_note(profile),
              noise_note(profile.total)};
  for (const std::string& note : profile.notes) facts.push_back({"Note", note});
  for (const Finding& finding : findings(profile)) {
    if (finding.gain_ms) facts.push_back({"Finding", finding.text});
  }
  return facts;
}

}  // namespace lamina
