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
  std::optional<double> expected_ms;  // the likeliest time, as Collective Knowledge defines it
  std::optional<double> uncertainty;  // half of the median's 95% interval, relative to it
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
  std::vector<int64_t> inputs;  // the `index` of each row whose output this one reads
  std::vector<Shape> shapes;
  std::string kernel;
  std::vector<DeviceKernel> device_kernels;  // in the order of their launch, from one traced run
  Timing timing;
  std::optional<int64_t> flops;
  std::optional<double> gain;
  std::optional<Floor> floor;
  std::optional<int64_t> traffic_bytes;
  std::optional<int64_t> allocated_bytes;
  std::optional<int64_t> held_bytes;  // of those it allocates, what the backward pass needs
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

// Activations that are allocated and freed as one. Rows that work in place share them.
struct TensorRecord {
  std::string name;  // of the row that first writes them
  int64_t bytes = 0;
  int64_t first_row = 0;  // by `index`
  int64_t last_row = 0;
  std::optional<int64_t> offset;  // in the arena; absent for an output of the model
};

struct ModelRecord {
  std::string name;
  std::string version;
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
  std::string processor;  // the CPU or GPU that ran the layers
  std::string platform;   // the maker and model of the computer
  std::string cpu;
  std::string gpu;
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
  std::optional<double> resolution_ms;  // what a log rounded times to; 0 then means less than it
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
  std::string date;    // ISO 8601, UTC; without the "Z" if a log names no zone
  std::string source;  // the kind of log that this was read from; empty if Lamina measured it
  std::string license;
  ModelRecord model;
  EngineRecord engine;
  MachineRecord machine;
  SettingsRecord settings;
  StartupRecord startup;
  TotalRecord total;
  std::vector<LayerRecord> layers;
  std::vector<TensorRecord> tensors;
  std::vector<std::string> notes;  // what the log hides, and what its reader did about that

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
