#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backends/backend.h"

// The one record behind every view of a profile. Whatever a source of timings may be unable to give
// is optional, or is text or a list that is then empty. docs/profiling.md describes each field.
namespace lamina {

struct Timing {
  std::optional<double> time_ms;  // the typical time of one run
  std::optional<double> median_ms;
  std::optional<double> min_ms;
  std::optional<double> max_ms;
  std::optional<int64_t> repetitions;
};

// The least time that the machine allows a layer, and what sets it.
struct Floor {
  double time_ms = 0;
  std::string memory_level;  // empty if arithmetic sets it
};

struct LayerRecord {
  int64_t index = 0;  // in running order
  std::string name;
  std::string type;
  std::string direction = "forward";
  std::vector<std::string> source_layers;
  std::vector<Shape> shapes;
  std::string kernel;
  std::vector<DeviceKernel> device_kernels;  // in the order of their launch, from one traced run
  Timing timing;
  std::optional<int64_t> flops;
  std::optional<double> gain;
  std::optional<Floor> floor;
  std::optional<int64_t> traffic_bytes;
  std::optional<int64_t> allocated_bytes;
  std::optional<int64_t> in_use_bytes;
  std::optional<int64_t> peak_bytes;
  std::optional<int64_t> scratch_bytes;
  std::optional<int64_t> weight_bytes;
  std::optional<double> error;  // of its output against float32: RMS difference over RMS value

  std::optional<double> gflops() const;
  std::optional<double> gigabytes_per_second() const;
  std::optional<double> ceiling_share() const;

  // Adds the figures that add up: time, FLOPs, the floor's time, traffic, allocation and weights.
  void add(const LayerRecord& other);
};

struct ModelRecord {
  std::string name;
  std::string format;
  std::string file;  // without its folder
  std::vector<TensorInfo> inputs;
  std::optional<int64_t> parameters;
  std::optional<int64_t> seeded_layer_count;
  std::vector<std::string> free_layers;  // source layers that no row names, since they cost no step
};

struct EngineRecord {
  std::string name;
  std::string version;
  std::vector<std::pair<std::string, std::string>> libraries;  // name and version
};

struct MachineRecord {
  std::string processor;
  std::string instruction_set;
  std::string architecture;
  std::string os;
  std::optional<int64_t> memory_bytes;
  std::optional<Ceilings> ceilings;
};

struct SettingsRecord {
  std::string device;
  std::string precision;
  std::string algorithms;
  std::optional<int64_t> threads;
  std::optional<int64_t> batch;
  std::optional<bool> fused;
  std::optional<bool> seeded_inputs;
};

struct TotalRecord {
  Timing timing;                        // the wall time of a run, measured outside it
  std::optional<double> unprofiled_ms;  // the same for runs that read no clock between steps
  std::optional<double> device_ms;      // of those on a GPU's own clock, without the copies
  std::optional<double> row_scale;      // from the rows' medians to their times; 1 when quiet
  std::optional<double> uncertainty;    // half of the median's 95% interval, relative to it
  std::optional<bool> noisy;
  std::optional<int64_t> planned_bytes;
};

struct StartupRecord {
  std::optional<double> load_ms;
  std::optional<double> plan_ms;
  std::optional<double> pack_ms;
  std::optional<double> first_run_ms;
};

struct Profile {
  std::string date;  // ISO 8601, UTC
  ModelRecord model;
  EngineRecord engine;
  MachineRecord machine;
  SettingsRecord settings;
  StartupRecord startup;
  TotalRecord total;
  std::vector<LayerRecord> layers;

  double layers_ms() const;  // the sum of the rows' times
  std::optional<int64_t> flops() const;
};

// The rows of one type, added up.
struct TypeSummary {
  LayerRecord sum;
  int64_t count = 0;
};

// The costliest type is first.
std::vector<TypeSummary> summarize_by_type(const Profile& profile);

}  // namespace lamina
