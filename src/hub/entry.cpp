#include "hub/entry.h"

#include <fmt/chrono.h>
#include <sha2.h>

#include <array>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "profile/export.h"
#include "profile/read.h"
#include "profile/scrub.h"
#include "profile/text.h"

namespace lamina::hub {
namespace {

using Json = nlohmann::json;  // its keys are sorted, so equal content gives equal text

constexpr size_t kMostRows = 50'000;  // every view of a result holds all of it in memory
constexpr size_t kSurelyReadBytes = 1 << 20;
constexpr size_t kIdDigits = 32;
constexpr size_t kNameBytes = 300;  // PostgreSQL cannot index long text

std::string address_of(const Json& content) {
  const std::string text = content.dump();
  std::array<char, SHA256_DIGEST_STRING_LENGTH> digits{};
  SHA256Data(reinterpret_cast<const uint8_t*>(text.data()), text.size(), digits.data());
  return {digits.data(), kIdDigits};
}

std::string clipped(std::string_view text) { return printable(text.substr(0, kNameBytes)); }

Value name(std::string_view text) { return text.empty() ? Value() : clipped(text); }

template <class T>
Value given(std::optional<T> number) {
  return number ? Value(*number) : Value();
}

// Never the sum of the rows: a log that is cut off would top the ranking.
std::optional<double> typical_ms(const Profile& profile) {
  return profile.total.timing.time_ms > 0 ? profile.total.timing.time_ms : std::nullopt;
}

std::string passes(const Profile& profile) {
  const auto is_backward = [](const LayerRecord& layer) { return layer.direction == "backward"; };
  return std::ranges::any_of(profile.layers, is_backward) ? "forward and backward" : "forward";
}

// What stays the same while software is upgraded. Ceilings and free memory are measured anew each
// time. A model that has no name is known by its layers. Seeded values change the time, since
// kernels skip zeros. Stored set-ups are found by this list, so a change to it needs a migration.
Json series_of(const Profile& profile, const Json& record) {
  const MachineRecord& machine = profile.machine;
  const SettingsRecord& settings = profile.settings;
  Json layers;
  if (profile.model.name.empty()) {
    for (const LayerRecord& layer : profile.layers) layers.push_back(printable(layer.name));
  }
  const auto field = [&](const char* path) {
    return record.value(Json::json_pointer(path), Json());
  };
  return {field("/model/name"),
          field("/model/inputs"),
          field("/model/parameters"),
          field("/model/seeded_layer_count"),
          field("/engine/name"),
          field("/settings/batch"),
          field("/settings/threads"),
          field("/settings/fused"),
          field("/settings/seeded_inputs"),
          printable(join({machine.processor, machine.platform, machine.cpu, machine.gpu,
                          machine.instruction_set, settings.device, settings.precision,
                          settings.algorithms, profile.source, passes(profile)})),
          layers};
}

// A run is the same run under any licence, and however a later release works out the figures that
// follow from others.
Json measured(Json record) {
  for (const char* key : {"license", "findings", "types"}) record.erase(key);
  for (const char* key : {"layers_ms", "flops"}) record["total"].erase(key);
  for (Json& row : record["layers"]) {
    for (const char* key :
         {"share", "gflops_per_second", "gigabytes_per_second", "ceiling_share", "bound"})
      row.erase(key);
  }
  return record;
}

std::string machine_name(const MachineRecord& machine) {
  for (const std::string& text : {machine.processor, machine.gpu, machine.cpu}) {
    if (!text.empty()) return text;
  }
  return machine.platform;
}

// What else may tell two lines of a ranking apart.
std::string details(const Profile& profile) {
  std::vector<Shape> shapes;
  shapes.reserve(profile.model.inputs.size());
  for (const TensorInfo& input : profile.model.inputs) shapes.push_back(input.shape);
  return join({format_shapes(shapes), profile.machine.instruction_set,
               profile.settings.algorithms == "direct" ? "direct algorithms" : "",
               profile.settings.fused.value_or(true) ? "" : "not fused",
               profile.model.seeded_layer_count > 0 ? "seeded weights" : "",
               profile.settings.seeded_inputs.value_or(false) ? "seeded inputs" : "",
               profile.machine.os});
}

Columns setup_columns(const Profile& profile) {
  const MachineRecord& machine = profile.machine;
  const SettingsRecord& settings = profile.settings;
  std::string words;
  for (const std::string& text :
       {profile.model.name, profile.engine.name, profile.engine.version, machine.processor,
        machine.platform, machine.cpu, machine.gpu, machine.instruction_set, machine.os,
        settings.device, settings.precision}) {
    const std::string word = searchable(clipped(text));
    if (words.find(word) == std::string::npos) words += word + ' ';
  }
  return {{"model", name(profile.model.name)},
          {"engine", name(profile.engine.name)},
          {"version", name(profile.engine.version)},
          {"machine", name(machine_name(machine))},
          {"device", name(settings.device)},
          {"precision", name(settings.precision)},
          {"batch", given(settings.batch)},
          {"threads", given(settings.threads)},
          {"passes", passes(profile)},
          {"details", name(details(profile))},
          {"words", words}};
}

}  // namespace

Entry make_entry(Profile profile) {
  if (profile.layers.size() > kMostRows) {
    fail("a result has {} rows, and the hub takes at most {}", profile.layers.size(), kMostRows);
  }
  scrub(profile);
  Json record = Json::parse(to_json(profile));
  Entry entry{.setup = setup_columns(profile), .json = record.dump()};
  // A record says more than its log, and may pass the limits on reading it back.
  if (entry.json.size() > kSurelyReadBytes) parse_results(entry.json, "the result is too large");

  const std::string series = address_of(series_of(profile, record));
  entry.setup["series"] = series;
  entry.setup_id = address_of({series, record.value("engine", Json()),
                               printable(profile.model.version), printable(profile.machine.os)});

  const std::string now = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)));
  entry.result = {{"date", profile.date.empty() ? now : clipped(profile.date)},
                  {"received", now},
                  {"license", name(profile.license)},
                  {"time_ms", given(typical_ms(profile))}};

  entry.id = address_of(measured(std::move(record)));
  return entry;
}

void apply(const Labels& labels, Profile& profile) {
  if (!labels.model.empty()) profile.model.name = labels.model;
  if (!labels.license.empty()) profile.license = labels.license;
}

std::string searchable(std::string_view text) {
  std::string words = printable(text);
  for (char& c : words) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return words;
}

}  // namespace lamina::hub
