#pragma once

#include <functional>

#include "backends/backend.h"

// The seam between the GPU layer and a driver.
namespace lamina::gpu {

// The name of the precision says how floats are stored, and how convolutions multiply them.
enum class Precision : uint8_t { f32, tf32, f16, bf16 };

constexpr DType storage_type(Precision precision) {
  if (precision == Precision::f16) return DType::f16;
  return precision == Precision::bf16 ? DType::bf16 : DType::f32;
}

using Memory = std::shared_ptr<void>;

struct Address {
  void* memory = nullptr;
  size_t offset = 0;

  Address operator+(size_t bytes) const { return {memory, offset + bytes}; }
};

// The widest load. An operand is "aligned" if its first element lies on a multiple of it.
inline constexpr int64_t kVectorBytes = 16;

// A kernel in the dialect of kernels/source.h, and the grid that it runs on.
struct Source {
  std::string text;
  // Numbers that the text uses by name. A driver defines them, or passes them as arguments.
  std::vector<std::pair<std::string, int64_t>> sizes;
  int64_t groups = 1;
  int threads = 1;          // of a group
  size_t shared_bytes = 0;  // beyond what the text declares
  int cluster = 1;          // consecutive groups that can read each other's shared memory
  std::string name = "lamina";

  Source named(std::string_view job) &&;
  std::string specialised() const;  // the text with its name and sizes defined
};

// Work that starts when the earlier nodes in `after` are done.
struct Node {
  std::string name;
  std::function<void()> enqueue;
  std::vector<size_t> after;
};

// Runs work in order, while the host goes on.
class Queue {
 public:
  virtual ~Queue() = default;

  // Several threads may upload at once.
  virtual void upload(Address to, const void* from, size_t bytes) = 0;
  virtual void download(void* to, Address from, size_t bytes) = 0;
  virtual void finish() = 0;

  // Reads the device's clock into a numbered slot.
  virtual void mark(size_t slot) = 0;
  virtual double elapsed_ms(size_t from_slot, size_t to_slot) = 0;

  // Make the host, or this queue's later work, wait for a mark.
  virtual void finish_up_to(size_t slot) = 0;
  virtual void start_after(Queue& other, size_t slot) = 0;

  // Gives a function that enqueues what the nodes would. Independent nodes may overlap.
  virtual std::function<void()> record(std::span<const Node> nodes) = 0;

  // Runs the nodes, and gives what each started. Empty if the driver cannot tell.
  virtual std::vector<std::vector<DeviceKernel>> trace(std::span<const Node>) { return {}; }
};

// Its arguments are the inputs that the task has, its outputs, and then scratch.
using Launch = std::function<void(Queue&, std::span<const Address>)>;

// Writes an operand in another form. It takes the operand, and `bytes` for the result.
struct Conversion {
  Launch launch;
  size_t bytes = 0;
};

struct Routine {
  std::string name;
  Launch launch;
  size_t scratch_bytes = 0;
  double gain = 1;                  // as in KernelInfo
  std::vector<Conversion> packing;  // of the weights, if `launch` takes them in a form of its own
};

// Puts the routine's only output, of `bytes`, in scratch, from where `finish` writes the real one.
Routine through_scratch(const Routine& routine, size_t bytes, const Launch& finish);

// Packs the weights into scratch at each launch.
Routine packing_each_time(const Routine& routine);

// One way to run a task. `build` gives nothing if it turns out not to apply.
struct Candidate {
  std::string id;
  std::function<std::optional<Routine>()> build;
};

// A Conv or SplitConv with channels-last data and weights, and a bias, all of the storage type.
// Data and weights are aligned, and do not overlap the outputs. Ungrouped, their channels and pitch
// are whole vectors. It may instead be the WeightGradient of one, with dy in the weights' place.
struct Convolution {
  Task task;
  bool aligned = false;   // all operands are
  bool in_place = false;  // the output is the residual
  bool fixed = true;      // the weights and the bias are the same in every run

  Window window() const;
  int64_t groups() const;
  std::vector<SplitConv::Part> parts() const;
  const View& input(size_t index) const { return task.inputs[index]->view; }
  bool has_residual() const { return task.input(kResidual) != nullptr; }
  bool is_weight_gradient() const { return std::holds_alternative<WeightGradient>(task.op); }
  int64_t pixels() const;  // of y
};

// No candidate asks for more.
inline constexpr size_t kMaxScratch = size_t{1} << 30;

// Safe to use from several threads.
class Device {
 public:
  virtual ~Device() = default;

  virtual DeviceInfo info() const = 0;
  virtual size_t cache_bytes() const = 0;
  virtual int units() const = 0;  // that each run groups of their own

  // Whether candidates are measured. If not, the first is the one to use.
  virtual bool tunes() const { return true; }

  // Whether several queues may change one buffer at once, which OpenCL 1.2 leaves undefined.
  virtual bool overlaps_copies() const { return false; }

  // Both throw, with the amount, if there is not enough.
  virtual Memory allocate(size_t bytes) = 0;
  virtual Memory allocate_pinned(size_t bytes) = 0;

  virtual std::unique_ptr<Queue> make_queue() = 0;
  virtual Launch compile(const Source& source) = 0;

  // For an ungrouped convolution, the first always builds.
  virtual std::vector<Candidate> candidates(const Convolution& convolution) = 0;

  // Any that the driver has beside the shared kernels.
  virtual std::vector<Candidate> weight_gradients(const Convolution&) { return {}; }
};

inline double gigabytes(size_t bytes) { return static_cast<double>(bytes) / 1e9; }

std::shared_ptr<Backend> make_backend(std::shared_ptr<Device> device, Precision precision);

// Throws, with the names that there are, for any other.
Precision parse_precision(std::string_view name);

}  // namespace lamina::gpu
