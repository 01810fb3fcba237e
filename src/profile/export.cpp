#include "profile/export.h"

#include "profile/facts.h"
#include "profile/findings.h"
#include "profile/json.h"
#include "profile/rows.h"

namespace lamina {
namespace {

using namespace json;

Json tensor_fields(const TensorInfo& tensor) {
  return {{"name", tensor.name}, {"dtype", to_string(tensor.dtype)}, {"shape", tensor.shape}};
}

Json timing_fields(const Timing& timing) {
  return {{"time_ms", given(timing.time_ms)},
          {"median_ms", given(timing.median_ms)},
          {"min_ms", given(timing.min_ms)},
          {"max_ms", given(timing.max_ms)},
          {"repetitions", given(timing.repetitions)}};
}

Json work_fields(const LayerRecord& layer, double layers_ms) {
  const auto& ms = layer.timing.time_ms;
  return {{"share", ms && layers_ms > 0 ? Json(*ms / layers_ms) : Json()},
          {"flops", given(layer.flops)},
          {"gflops_per_second", given(layer.gflops())},
          {"traffic_bytes", given(layer.traffic_bytes)},
          {"gigabytes_per_second", given(layer.gigabytes_per_second())},
          {"floor_ms", layer.floor ? Json(layer.floor->time_ms) : Json()},
          {"ceiling_share", given(layer.ceiling_share())}};
}

Json kernel_fields(const DeviceKernel& kernel) {
  return {{"name", kernel.name}, {"time_ms", kernel.time_ms}};
}

Json layer_fields(const LayerRecord& layer, double layers_ms) {
  Json fields{{"index", layer.index},
              {"name", layer.name},
              {"type", given(layer.type)},
              {"direction", layer.direction},
              {"source_layers", given(layer.source_layers)},
              {"shapes", given(layer.shapes)},
              {"kernel", given(layer.kernel)}};
  fields.update(timing_fields(layer.timing));
  fields.update(work_fields(layer, layers_ms));
  const std::string level = layer.floor ? layer.floor->memory_level : "";
  return merged(fields,
                {{"bound", layer.floor ? Json(level.empty() ? "compute" : "memory") : Json()},
                 {"memory_level", given(level)},
                 {"gain", given(layer.gain)},
                 {"allocated_bytes", given(layer.allocated_bytes)},
                 {"in_use_bytes", given(layer.in_use_bytes)},
                 {"peak_bytes", given(layer.peak_bytes)},
                 {"scratch_bytes", given(layer.scratch_bytes)},
                 {"weight_bytes", given(layer.weight_bytes)},
                 {"expected_ms", given(layer.timing.expected_ms)},
                 {"uncertainty", given(layer.timing.uncertainty)},
                 {"inputs", given(layer.inputs)},
                 {"held_bytes", given(layer.held_bytes)},
                 {"error", given(layer.error)},
                 {"device_kernels", given(list(layer.device_kernels, kernel_fields))}});
}

Json model_fields(const ModelRecord& model) {
  return {{"name", given(model.name)},
          {"version", given(model.version)},
          {"format", given(model.format)},
          {"file", given(model.file)},
          {"inputs", given(list(model.inputs, tensor_fields))},
          {"parameters", given(model.parameters)},
          {"seeded_layer_count", given(model.seeded_layer_count)},
          {"free_layers", given(model.free_layers)}};
}

Json library_fields(const std::vector<std::pair<std::string, std::string>>& libraries) {
  // By name, as they are read back, so that a record's text survives that unchanged.
  return given(std::map<std::string, std::string>(libraries.begin(), libraries.end()));
}

Json ceiling_fields(const Ceilings& ceilings) {
  const auto level_fields = [](const Ceilings::Level& level) -> Json {
    return {
        {"name", level.name},
        {"capacity_bytes", level.capacity_bytes == SIZE_MAX ? Json() : Json(level.capacity_bytes)},
        {"gigabytes_per_second", level.gigabytes_per_second}};
  };
  return {{"gflops_per_second", ceilings.gflops}, {"levels", list(ceilings.levels, level_fields)}};
}

Json machine_fields(const MachineRecord& machine) {
  return {{"processor", given(machine.processor)},
          {"platform", given(machine.platform)},
          {"cpu", given(machine.cpu)},
          {"gpu", given(machine.gpu)},
          {"instruction_set", given(machine.instruction_set)},
          {"architecture", given(machine.architecture)},
          {"os", given(machine.os)},
          {"memory_bytes", given(machine.memory_bytes)},
          {"ceilings", machine.ceilings ? ceiling_fields(*machine.ceilings) : Json()}};
}

Json settings_fields(const SettingsRecord& settings) {
  return {{"device", given(settings.device)},
          {"precision", given(settings.precision)},
          {"algorithms", given(settings.algorithms)},
          {"threads", given(settings.threads)},
          {"batch", given(settings.batch)},
          {"fused", given(settings.fused)},
          {"seeded_inputs", given(settings.seeded_inputs)}};
}

Json total_fields(const Profile& profile) {
  const TotalRecord& total = profile.total;
  return merged(timing_fields(total.timing),
                {{"expected_ms", given(total.timing.expected_ms)},
                 {"layers_ms", has_times(profile) ? Json(profile.layers_ms()) : Json()},
                 {"unprofiled_ms", given(total.unprofiled_ms)},
                 {"device_ms", given(total.device_ms)},
                 {"row_scale", given(total.row_scale)},
                 {"uncertainty", given(total.timing.uncertainty)},
                 {"resolution_ms", given(total.resolution_ms)},
                 {"noisy", given(total.noisy)},
                 {"flops", given(profile.flops())},
                 {"planned_bytes", given(total.planned_bytes)}});
}

Json inspected_fields(const InspectedLayer& layer) {
  const SourceLayer& source = layer.source;
  const auto output_fields = [&](const TensorInfo& output) {
    return merged(tensor_fields(output), {{"in_place", is_in_place(source, output)}});
  };
  return {{"name", source.name},
          {"type", source.type},
          {"inputs", source.inputs},
          {"outputs", list(source.outputs, output_fields)},
          {"shapes", output_shapes(source)},
          {"parameters", source.parameters},
          {"flops", layer.flops}};
}

Json lifetime_fields(const TensorRecord& tensor) {
  return {{"name", tensor.name},
          {"bytes", tensor.bytes},
          {"first_row", tensor.first_row},
          {"last_row", tensor.last_row},
          {"offset", given(tensor.offset)}};
}

Json finding_fields(const Finding& finding) {
  return {{"kind", finding.kind},
          {"text", finding.text},
          {"rows", finding.rows},
          {"gain_ms", given(finding.gain_ms)}};
}

Json profile_fields(const Profile& profile) {
  const double layers_ms = profile.layers_ms();
  const auto fields_of_layer = [&](const LayerRecord& layer) {
    return layer_fields(layer, layers_ms);
  };
  const auto fields_of_type = [&](const TypeSummary& type) {
    return merged({{"type", given(type.sum.type)},
                   {"count", type.count},
                   {"time_ms", given(type.sum.timing.time_ms)}},
                  work_fields(type.sum, layers_ms));
  };
  return {{"format", "lamina-profile"},
          {"version", 1},
          {"date", given(profile.date)},
          {"source", given(profile.source)},
          {"license", given(profile.license)},
          {"notes", given(profile.notes)},
          {"model", model_fields(profile.model)},
          {"engine",
           {{"name", given(profile.engine.name)},
            {"version", given(profile.engine.version)},
            {"libraries", library_fields(profile.engine.libraries)}}},
          {"machine", machine_fields(profile.machine)},
          {"settings", settings_fields(profile.settings)},
          {"startup",
           {{"load_ms", given(profile.startup.load_ms)},
            {"plan_ms", given(profile.startup.plan_ms)},
            {"pack_ms", given(profile.startup.pack_ms)},
            {"first_run_ms", given(profile.startup.first_run_ms)}}},
          {"total", total_fields(profile)},
          {"types", list(summarize_by_type(profile), fields_of_type)},
          {"findings", given(list(findings(profile), finding_fields))},
          {"layers", list(profile.layers, fields_of_layer)},
          {"tensors", given(list(profile.tensors, lifetime_fields))}};
}

}  // namespace

std::string to_json(const Profile& profile) { return dump(profile_fields(profile)); }

std::string to_json(const std::vector<Profile>& profiles) {
  return dump(list(profiles, profile_fields));
}

std::string to_json(const Inspection& inspection) {
  return dump({{"format", "lamina-inspection"},
               {"version", 1},
               {"model", model_fields(inspection.model)},
               {"outputs", list(inspection.outputs, tensor_fields)},
               {"parameters", given(inspection.model.parameters)},
               {"flops", inspection.flops},
               {"planned_bytes", inspection.planned_bytes},
               {"caffe_data_bytes", given(inspection.caffe_data_bytes)},
               {"layers", list(inspection.layers, inspected_fields)}});
}

std::string to_json(const std::vector<DeviceInfo>& devices) {
  const auto device_fields = [](const DeviceInfo& device) -> Json {
    return {{"name", device.name},
            {"description", given(device.description)},
            {"instruction_set", given(device.instruction_set)},
            {"threads", device.threads},
            {"libraries", library_fields(device.libraries)}};
  };
  return dump({{"devices", list(devices, device_fields)}});
}

std::string to_trace(const Profile& profile) {
  const auto event = [](const char* phase, const std::string& name, double us, Json arguments) {
    return Json{{"ph", phase}, {"name", name}, {"pid", 1},
                {"tid", 1},    {"ts", us},     {"args", std::move(arguments)}};
  };
  const std::string title = join({profile.engine.name, profile.model.name}, ": ");
  Json events{event("M", "process_name", 0, {{"name", title}}),
              event("M", "thread_name", 0, {{"name", "one typical run"}})};
  const double layers_ms = profile.layers_ms();
  // Perfetto cuts times down to whole nanoseconds, so that 1.001 µs may become 1000 ns, and slices
  // must not overlap. Each therefore ends a nanosecond early.
  double now_ns = 0;
  for (const LayerRecord& layer : profile.layers) {
    const double ns = std::round(layer.timing.time_ms.value_or(0) * 1e6);
    events.push_back(merged(event("X", layer.name, now_ns / 1000, layer_fields(layer, layers_ms)),
                            {{"cat", layer.direction}, {"dur", std::max(ns - 1, 0.0) / 1000}}));
    if (const auto bytes = layer.peak_bytes) {
      events.push_back(event("C", "Memory", now_ns / 1000, {{"bytes", *bytes}}));
    }
    now_ns += ns;
  }
  return dump({{"displayTimeUnit", "ms"}, {"traceEvents", std::move(events)}});
}

std::string to_csv(const Profile& profile) {
  std::string csv = csv_header(layer_fields({}, 0));
  const double layers_ms = profile.layers_ms();
  for (const LayerRecord& layer : profile.layers) {
    Json fields = layer_fields(layer, layers_ms);
    fields["source_layers"] = given(join(layer.source_layers));
    fields["shapes"] = given(format_shapes(layer.shapes));
    csv += csv_line(fields);
  }
  return csv;
}

}  // namespace lamina
