#include "profile/export.h"

#include <nlohmann/json.hpp>

#include "profile/rows.h"

// Each field is listed once, with null for absent. JSON drops the nulls; CSV leaves them empty.
namespace lamina {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json given(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <class Container>
Json given(const Container& items) {
  return items.empty() ? Json() : Json(items);
}

template <class Items, class Convert>
Json list(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Json merged(Json first, const Json& second) {
  first.update(second);
  return first;
}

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
                 {"weight_bytes", given(layer.weight_bytes)}});
}

Json model_fields(const ModelRecord& model) {
  return {{"name", given(model.name)},
          {"format", given(model.format)},
          {"file", given(model.file)},
          {"inputs", given(list(model.inputs, tensor_fields))},
          {"parameters", given(model.parameters)},
          {"seeded_layer_count", given(model.seeded_layer_count)},
          {"free_layers", given(model.free_layers)}};
}

Json library_fields(const std::vector<std::pair<std::string, std::string>>& libraries) {
  Json fields;
  for (const auto& [name, version] : libraries) fields[name] = version;
  return fields;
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
  return merged(timing_fields(total.timing), {{"layers_ms", profile.layers_ms()},
                                              {"unprofiled_ms", given(total.unprofiled_ms)},
                                              {"device_ms", given(total.device_ms)},
                                              {"row_scale", given(total.row_scale)},
                                              {"uncertainty", given(total.timing.uncertainty)},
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

void drop_nulls(Json& json) {
  if (!json.is_structured()) return;
  for (auto item = json.begin(); item != json.end();) {
    drop_nulls(*item);
    item = item->is_null() ? json.erase(item) : std::next(item);
  }
}

std::string dump(Json json) {
  drop_nulls(json);
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

// A spreadsheet would run text that starts like a formula, quoted or not.
std::string csv_text(std::string_view raw) {
  const std::string text = printable(raw);
  const size_t first = text.find_first_not_of(' ');
  std::string cell =
      first != std::string::npos && first == text.find_first_of("=+-@") ? "\"'" : "\"";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

std::string csv_cell(const Json& value) {
  if (value.is_string()) return csv_text(value.get<std::string>());
  return value.is_null() ? "" : value.dump();
}

}  // namespace

std::string to_json(const Profile& profile) {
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
  return dump({{"format", "lamina-profile"},
               {"version", 1},
               {"date", given(profile.date)},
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
               {"layers", list(profile.layers, fields_of_layer)}});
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

std::string to_csv(const Profile& profile) {
  std::string csv;
  const Json header = layer_fields({}, 0);
  for (const auto& field : header.items()) csv += field.key() + ',';
  csv.back() = '\n';
  const double layers_ms = profile.layers_ms();
  for (const LayerRecord& layer : profile.layers) {
    Json fields = layer_fields(layer, layers_ms);
    fields["source_layers"] = given(join(layer.source_layers));
    fields["shapes"] = given(format_shapes(layer.shapes));
    for (const Json& value : fields) csv += csv_cell(value) + ',';
    csv.back() = '\n';
  }
  return csv;
}

}  // namespace lamina
