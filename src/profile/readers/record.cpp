#include <functional>

#include "core/error.h"
#include "profile/readers/readers.h"

// The inverse of to_json. Figures that follow from others, such as shares, are worked out again.
namespace lamina::readers {
namespace {

template <class Convert>
auto each(const Node& list, Convert convert) {
  std::vector<std::invoke_result_t<Convert, const Node&>> values;
  for (const Node& item : list.items()) values.push_back(std::invoke(convert, item));
  return values;
}

int64_t needed(const Node& node) { return *node.required().whole(); }
Shape shape(const Node& node) { return each(node, &Node::dimension); }

DType dtype(const Node& node) {
  for (int code = 0; code <= static_cast<int>(DType::boolean); ++code) {
    if (to_string(static_cast<DType>(code)) == node.text()) return static_cast<DType>(code);
  }
  node.expected("an element type such as float32");
}

TensorInfo input(const Node& node) {
  return {node["name"].text(), dtype(node["dtype"]), shape(node["shape"])};
}

Timing timing(const Node& node) {
  return {.time_ms = node["time_ms"].real(),
          .median_ms = node["median_ms"].real(),
          .min_ms = node["min_ms"].real(),
          .max_ms = node["max_ms"].real(),
          .repetitions = node["repetitions"].whole(),
          .expected_ms = node["expected_ms"].real(),
          .uncertainty = node["uncertainty"].real()};
}

DeviceKernel device_kernel(const Node& node) {
  return {node["name"].text(), node["time_ms"].real().value_or(0)};
}

LayerRecord layer(const Node& node) {
  LayerRecord row{.index = node["index"].whole().value_or(0),
                  .name = node["name"].required().text(),
                  .type = node["type"].text(),
                  .source_layers = each(node["source_layers"], &Node::text),
                  .inputs = each(node["inputs"], needed),
                  .shapes = each(node["shapes"], shape),
                  .kernel = node["kernel"].text(),
                  .device_kernels = each(node["device_kernels"], device_kernel),
                  .timing = timing(node),
                  .flops = node["flops"].whole(),
                  .gain = node["gain"].real(),
                  .traffic_bytes = node["traffic_bytes"].whole(),
                  .allocated_bytes = node["allocated_bytes"].whole(),
                  .held_bytes = node["held_bytes"].whole(),
                  .in_use_bytes = node["in_use_bytes"].whole(),
                  .peak_bytes = node["peak_bytes"].whole(),
                  .scratch_bytes = node["scratch_bytes"].whole(),
                  .weight_bytes = node["weight_bytes"].whole(),
                  .error = node["error"].real()};
  if (node["direction"]) row.direction = node["direction"].text();
  if (const auto ms = node["floor_ms"].real()) row.floor = {*ms, node["memory_level"].text()};
  return row;
}

TensorRecord tensor(const Node& node) {
  return {node["name"].text(), needed(node["bytes"]), needed(node["first_row"]),
          needed(node["last_row"]), node["offset"].whole()};
}

ModelRecord model(const Node& node) {
  return {.name = node["name"].text(),
          .version = node["version"].text(),
          .format = node["format"].text(),
          .file = node["file"].text(),
          .inputs = each(node["inputs"], input),
          .parameters = node["parameters"].whole(),
          .seeded_layer_count = node["seeded_layer_count"].whole(),
          .free_layers = each(node["free_layers"], &Node::text)};
}

EngineRecord engine(const Node& node) {
  EngineRecord record{node["name"].text(), node["version"].text()};
  const Node libraries = node["libraries"];
  for (const std::string& name : libraries.keys()) {
    record.libraries.emplace_back(name, libraries[name].text());
  }
  return record;
}

Ceilings::Level level(const Node& node) {
  const std::optional<int64_t> capacity = node["capacity_bytes"].whole();
  return {node["name"].text(), capacity ? static_cast<size_t>(*capacity) : SIZE_MAX,
          *node["gigabytes_per_second"].required().real()};
}

MachineRecord machine(const Node& node) {
  MachineRecord record{.processor = node["processor"].text(),
                       .platform = node["platform"].text(),
                       .cpu = node["cpu"].text(),
                       .gpu = node["gpu"].text(),
                       .instruction_set = node["instruction_set"].text(),
                       .architecture = node["architecture"].text(),
                       .os = node["os"].text(),
                       .memory_bytes = node["memory_bytes"].whole()};
  if (const Node ceilings = node["ceilings"]) {
    record.ceilings = {*ceilings["gflops_per_second"].required().real(),
                       each(ceilings["levels"], level)};
  }
  return record;
}

SettingsRecord settings(const Node& node) {
  return {.device = node["device"].text(),
          .precision = node["precision"].text(),
          .algorithms = node["algorithms"].text(),
          .threads = node["threads"].whole(),
          .batch = node["batch"].whole(),
          .fused = node["fused"].flag(),
          .seeded_inputs = node["seeded_inputs"].flag()};
}

StartupRecord startup(const Node& node) {
  return {node["load_ms"].real(), node["plan_ms"].real(), node["pack_ms"].real(),
          node["first_run_ms"].real()};
}

TotalRecord total(const Node& node) {
  return {.timing = timing(node),
          .unprofiled_ms = node["unprofiled_ms"].real(),
          .device_ms = node["device_ms"].real(),
          .row_scale = node["row_scale"].real(),
          .resolution_ms = node["resolution_ms"].real(),
          .noisy = node["noisy"].flag(),
          .planned_bytes = node["planned_bytes"].whole()};
}

Profile record(const Node& node) {
  if (node["format"].text() != "lamina-profile") node["format"].expected("lamina-profile");
  if (const int64_t version = needed(node["version"]); version != 1) {
    fail("the record is of version {}, expected 1: a newer Lamina may read it", version);
  }
  return {.date = iso_date(node["date"].text()),
          .source = node["source"].text(),
          .license = node["license"].text(),
          .model = model(node["model"]),
          .engine = engine(node["engine"]),
          .machine = machine(node["machine"]),
          .settings = settings(node["settings"]),
          .startup = startup(node["startup"]),
          .total = total(node["total"]),
          .layers = each(node["layers"].required(), layer),
          .tensors = each(node["tensors"], tensor),
          .notes = each(node["notes"], &Node::text)};
}

}  // namespace

Results read_record(const Node& document) {
  if (!document.first()["format"]) return {};
  return document.is_list() ? each(document, record) : Results{record(document)};
}

}  // namespace lamina::readers
