#include "backends/gpu/executor.h"

#include <chrono>
#include <cstring>
#include <numeric>
#include <utility>

#include "backends/gpu/dependencies.h"
#include "backends/gpu/kernel.h"
#include "backends/gpu/parallel.h"
#include "core/error.h"
#include "core/math.h"

namespace lamina::gpu {
namespace {

using Clock = std::chrono::steady_clock;
using Program = std::vector<std::function<void()>>;

constexpr size_t kMaxPrivateScratch = size_t{4} << 20;

// The marks of a profiled run. Two with nothing between them show what a mark itself takes.
enum Mark : uint8_t { kStart, kUploaded, kIdle, kFirstStep };

const GpuKernel& kernel_of(const Step& step) { return static_cast<const GpuKernel&>(*step.kernel); }

double ms_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

// Calls `body` with the start and size of each piece of a transfer.
template <class Body>
void in_pieces(size_t bytes, const Body& body) {
  constexpr size_t kPiece = size_t{2} << 20;
  constexpr size_t kMostThreads = 8;
  const size_t pieces = ceil_div(bytes, kPiece);
  in_parallel(pieces, std::min(kMostThreads, pieces / 2), [&](size_t piece) {
    body(piece * kPiece, std::min(kPiece, bytes - piece * kPiece));
  });
}

// The device's memory holds the inputs, the outputs, the arena and the scratch, in that order.
// Pinned memory mirrors the first two.
class GpuExecutor final : public Executor {
 public:
  GpuExecutor(Device& device, const Schedule& schedule) : schedule_(schedule) {
    for (const TensorType& type : schedule.inputs) inputs_.push_back(reserve(type.byte_size()));
    for (const TensorType& type : schedule.outputs) outputs_.push_back(reserve(type.byte_size()));
    arena_ = reserve(schedule.arena_bytes);
    reserve_scratch();
    memory_ = device.allocate(bytes_);
    pinned_ = device.allocate_pinned(arena_);
    queue_ = device.make_queue();
    overlapped_ = record(false);
  }

  void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
           std::span<double> step_ms) override {
    const bool timed = !step_ms.empty();
    if (timed && timed_.empty()) timed_ = record(true);
    const Clock::time_point start = Clock::now();
    const size_t steps = schedule_.steps.size();
    if (timed) queue_->mark(kStart);
    upload(inputs);
    if (timed) queue_->mark(kUploaded);
    for (const auto& part : timed ? timed_ : overlapped_) part();
    if (timed) queue_->mark(kFirstStep + steps + 1);
    for (size_t port = 0; port < outputs.size(); ++port) {
      queue_->download(pinned(outputs_[port]), at(outputs_[port]),
                       schedule_.outputs[port].byte_size());
    }
    if (timed) queue_->mark(kFirstStep + steps + 2);
    queue_->finish();
    const Clock::time_point finished = Clock::now();
    for (size_t port = 0; port < outputs.size(); ++port) {
      in_pieces(schedule_.outputs[port].byte_size(), [&](size_t first, size_t bytes) {
        std::memcpy(outputs[port] + first, pinned(outputs_[port] + first), bytes);
      });
    }
    if (timed) read_marks(step_ms, start, ms_since(finished));
  }

  std::optional<double> replay_ms() override {
    constexpr int kReplays = 4;
    // The first replay keeps the device busy while the others are enqueued.
    for (int replay = 0; replay <= kReplays; ++replay) {
      for (const auto& part : overlapped_) part();
      if (replay == 0) queue_->mark(kStart);
    }
    queue_->mark(kUploaded);
    queue_->finish();
    return queue_->elapsed_ms(kStart, kUploaded) / kReplays;
  }

 private:
  size_t reserve(size_t bytes) {
    return std::exchange(bytes_, bytes_ + round_up(bytes, kArenaAlignment));
  }

  // Steps that share scratch cannot overlap, so only those that need much of it do.
  void reserve_scratch() {
    size_t largest = 0;
    for (const Step& step : schedule_.steps) {
      largest = std::max(largest, step.kernel->info().scratch_bytes);
    }
    const size_t shared = reserve(largest > kMaxPrivateScratch ? largest : 0);
    for (const Step& step : schedule_.steps) {
      const size_t bytes = step.kernel->info().scratch_bytes;
      scratch_.push_back(bytes > kMaxPrivateScratch ? shared : reserve(bytes));
    }
  }

  Address at(size_t offset) const { return {memory_.get(), offset}; }
  std::byte* pinned(size_t offset) const { return static_cast<std::byte*>(pinned_.get()) + offset; }

  Address at(const Location& location) const {
    switch (location.space) {
      case Location::Space::arena: return at(arena_ + location.offset);
      case Location::Space::input: return at(inputs_[location.port] + location.offset);
      case Location::Space::output: return at(outputs_[location.port] + location.offset);
      case Location::Space::none: break;
    }
    return {};
  }

  // One piece travels to the device while the next is copied to pinned memory.
  void upload(std::span<const std::byte* const> inputs) {
    for (size_t port = 0; port < inputs.size(); ++port) {
      in_pieces(schedule_.inputs[port].byte_size(), [&](size_t first, size_t bytes) {
        const size_t offset = inputs_[port] + first;
        std::memcpy(pinned(offset), inputs[port] + first, bytes);
        queue_->upload(at(offset), pinned(offset), bytes);
      });
    }
  }

  std::vector<Region> regions(size_t index) const {
    const Step& step = schedule_.steps[index];
    const Task& task = kernel_of(step).task();
    std::vector<Region> all;
    for (size_t input = 0; input < step.inputs.size(); ++input) {
      if (step.inputs[input].space == Location::Space::none) continue;
      all.push_back(region_of(task.input(input)->view, at(step.inputs[input]).offset, false));
    }
    for (size_t output = 0; output < step.outputs.size(); ++output) {
      all.push_back(region_of(task.outputs[output], at(step.outputs[output]).offset, true));
    }
    if (const auto bytes = static_cast<int64_t>(step.kernel->info().scratch_bytes); bytes > 0) {
      all.push_back(region_of(dense_view({DType::u8, {bytes}}), scratch_[index], true));
    }
    return all;
  }

  Node node(size_t index, bool timed) const {
    const Step& step = schedule_.steps[index];
    Addresses operands{.scratch = at(scratch_[index])};
    for (const Location& input : step.inputs) operands.inputs.push_back(at(input));
    for (const Location& output : step.outputs) operands.outputs.push_back(at(output));
    return {step.name, [this, &step, operands, index, timed] {
              if (timed && index == 0) {
                for (const Mark mark : {kIdle, kFirstStep}) queue_->mark(mark);
              }
              with_context(fmt::format("layer '{}'", step.name),
                           [&] { kernel_of(step).enqueue(*queue_, operands); });
              if (timed) queue_->mark(kFirstStep + index + 1);
            }};
  }

  // Timed steps run one at a time, since two that overlap have no times of their own.
  std::function<void()> record_stretch(size_t begin, size_t end, bool timed) const {
    std::vector<Node> nodes;
    std::vector<std::vector<Region>> touched;
    for (size_t index = begin; index < end; ++index) {
      nodes.push_back(node(index, timed));
      touched.push_back(timed ? std::vector<Region>{{.end = 1, .written = true}} : regions(index));
    }
    const std::vector<std::vector<size_t>> after = find_dependencies(touched);
    for (size_t index = 0; index < nodes.size(); ++index) nodes[index].after = after[index];
    return queue_->record(nodes);
  }

  Program record(bool timed) const {
    Program program;
    size_t begin = 0;
    for (size_t index = 0; index <= schedule_.steps.size(); ++index) {
      const bool at_end = index == schedule_.steps.size();
      if (!at_end && !kernel_of(schedule_.steps[index]).runs_on_host()) continue;
      if (begin < index) program.push_back(record_stretch(begin, index, timed));
      if (!at_end) program.push_back(node(index, timed).enqueue);
      begin = index + 1;
    }
    return program;
  }

  void read_marks(std::span<double> ms, Clock::time_point start, double host_copy_ms) {
    const size_t steps = schedule_.steps.size();
    const double mark_ms = steps == 0 ? 0 : queue_->elapsed_ms(kIdle, kFirstStep);
    ms[0] = queue_->elapsed_ms(kStart, kUploaded);
    for (size_t index = 0; index < steps; ++index) {
      const size_t mark = kFirstStep + index;
      ms[1 + index] = std::max(queue_->elapsed_ms(mark, mark + 1) - mark_ms, 0.0);
    }
    const size_t computed = kFirstStep + steps + 1;
    ms[steps + 1] = queue_->elapsed_ms(computed, computed + 1) + host_copy_ms;
    ms.back() = std::max(ms_since(start) - std::accumulate(ms.begin(), ms.end() - 1, 0.0), 0.0);
  }

  const Schedule& schedule_;
  size_t bytes_ = 0;
  std::vector<size_t> inputs_;  // these four are offsets
  std::vector<size_t> outputs_;
  size_t arena_ = 0;
  std::vector<size_t> scratch_;
  Memory memory_;
  Memory pinned_;
  std::unique_ptr<Queue> queue_;
  Program overlapped_;
  Program timed_;
};

}  // namespace

std::unique_ptr<Executor> make_executor(Device& device, const Schedule& schedule) {
  return std::make_unique<GpuExecutor>(device, schedule);
}

}  // namespace lamina::gpu
