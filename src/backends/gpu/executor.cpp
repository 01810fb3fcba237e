#include "backends/gpu/executor.h"

#include <numeric>
#include <utility>

#include "backends/gpu/dependencies.h"
#include "backends/gpu/kernel.h"
#include "backends/gpu/ports.h"
#include "backends/gpu/stretches.h"
#include "core/clock.h"
#include "core/error.h"
#include "core/math.h"

namespace lamina::gpu {
namespace {

using Program = std::vector<std::function<void()>>;  // a function for each stretch

constexpr size_t kMaxPrivateScratch = size_t{4} << 20;
constexpr size_t kStretchBytes = size_t{32} << 20;

// The marks of a profiled run. Two with nothing between them show what a mark itself takes.
enum Mark : uint8_t { kStart, kUploaded, kIdle, kFirstStep };

const GpuKernel& kernel_of(const Step& step) { return static_cast<const GpuKernel&>(*step.kernel); }

// Beside the ports, the device's memory holds the arena, and then the steps' scratch.
class GpuExecutor final : public Executor {
 public:
  GpuExecutor(Device& device, const Schedule& schedule)
      : schedule_(schedule),
        bytes_(round_up(schedule.arena_bytes, kArenaAlignment)),
        ports_(device, schedule),
        queue_(device.make_queue()),
        uploads_(device.overlaps_copies() ? device.make_queue() : queue_),
        downloads_(device.overlaps_copies() ? device.make_queue() : queue_) {
    reserve_scratch();
    memory_ = device.allocate(bytes_);
    stretches_ = cut(kStretchBytes);
    overlapped_ = record(false);
  }

  void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
           std::span<double> step_ms) override {
    step_ms.empty() ? run_observed(inputs, outputs, {}) : run_timed(inputs, outputs, step_ms);
  }

  // The first copy and the last have nothing to overlap, and are quickest on the steps' own queue.
  void run_observed(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
                    const std::function<void(size_t step)>& ended) override {
    const size_t last = stretches_.size() - 1;
    for (size_t index = 0; index <= last; ++index) {
      ports_.upload(index == 0 ? *queue_ : *uploads_, stretches_[index].inputs, inputs);
      if (index > 0) hand_over(*uploads_, *queue_);
      overlapped_[index]();
      if (index < last) hand_over(*queue_, *downloads_);
      ports_.download(index < last ? *downloads_ : *queue_, stretches_[index].outputs);
      if (index < last) downloads_->mark(index);
    }
    for (size_t index = 0; index <= last; ++index) {
      index < last ? downloads_->finish_up_to(index) : queue_->finish();
      ports_.deliver(stretches_[index].outputs, outputs);
      if (ended && index < last) ended(stretches_[index].end - 1);
    }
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

  std::vector<std::vector<DeviceKernel>> trace() override {
    std::vector<Node> nodes;
    nodes.reserve(schedule_.steps.size());
    for (size_t index = 0; index < schedule_.steps.size(); ++index) nodes.push_back(whole(index));
    return queue_->trace(nodes);
  }

 private:
  static void hand_over(Queue& from, Queue& to) {
    from.mark(kStart);
    to.start_after(from, kStart);
  }

  // Nothing overlaps here, since two things that do have no times of their own.
  void run_timed(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
                 std::span<double> step_ms) {
    if (timed_.empty()) timed_ = record(true);
    const Clock::time_point start = Clock::now();
    const size_t computed = kFirstStep + schedule_.steps.size() + 1;
    queue_->mark(kStart);
    for (const Stretch& stretch : stretches_) ports_.upload(*queue_, stretch.inputs, inputs);
    queue_->mark(kUploaded);
    for (const auto& part : timed_) part();
    queue_->mark(computed);
    for (const Stretch& stretch : stretches_) ports_.download(*queue_, stretch.outputs);
    queue_->mark(computed + 1);
    queue_->finish();
    const Clock::time_point finished = Clock::now();
    for (const Stretch& stretch : stretches_) ports_.deliver(stretch.outputs, outputs);
    read_marks(step_ms, start, ms_since(finished));
  }

  size_t reserve(size_t bytes) {
    return std::exchange(bytes_, bytes_ + round_up(bytes, kArenaAlignment));
  }

  // Steps that share scratch cannot overlap, so only those that need much of it do.
  void reserve_scratch() {
    size_t largest = 0;
    for (const Step& step : schedule_.steps) {
      largest = std::max(largest, kernel_of(step).scratch_bytes());
    }
    const size_t shared = reserve(largest > kMaxPrivateScratch ? largest : 0);
    for (const Step& step : schedule_.steps) {
      const size_t bytes = kernel_of(step).scratch_bytes();
      scratch_.push_back(bytes > kMaxPrivateScratch ? shared : reserve(bytes));
      prepared_.push_back(reserve(kernel_of(step).prepared_bytes()));
    }
  }

  Address at(size_t offset) const { return {memory_.get(), offset}; }

  Address at(const Location& location) const {
    switch (location.space) {
      case Location::Space::arena: return at(location.offset);
      case Location::Space::input: return ports_.input(location.port) + location.offset;
      case Location::Space::output: return ports_.output(location.port) + location.offset;
      case Location::Space::none: break;
    }
    return {};
  }

  Addresses operands(size_t index) const {
    const Step& step = schedule_.steps[index];
    Addresses all{.scratch = at(scratch_[index]), .prepared = at(prepared_[index])};
    for (const Location& input : step.inputs) all.inputs.push_back(at(input));
    for (const Location& output : step.outputs) all.outputs.push_back(at(output));
    return all;
  }

  // What a step's preparation touches, or else the rest of it. The ports count as after the
  // scratch.
  std::vector<Region> regions(size_t index, bool preparation) const {
    const GpuKernel& kernel = kernel_of(schedule_.steps[index]);
    const Addresses where = operands(index);
    std::vector<Region> all;
    const auto add = [&](const View& view, Address address, bool written) {
      if (address.memory == nullptr || view.size() == 0) return;
      const size_t base = address.memory == memory_.get() ? 0 : bytes_;
      all.push_back(region_of(view, base + address.offset, written));
    };
    const auto bytes = [](size_t count) {
      return dense_view({DType::u8, {static_cast<int64_t>(count)}});
    };
    add(bytes(kernel.prepared_bytes()), where.prepared, preparation);
    for (size_t input = 0; input < where.inputs.size(); ++input) {
      const Operand* operand = kernel.task().input(input);
      if (operand == nullptr || (preparation && input != kWeights && input != kBias)) continue;
      add(operand->view, where.inputs[input], false);
    }
    if (preparation) return all;
    for (size_t output = 0; output < where.outputs.size(); ++output) {
      add(kernel.task().outputs[output], where.outputs[output], true);
    }
    add(bytes(kernel.scratch_bytes()), where.scratch, true);
    return all;
  }

  // `work` is GpuKernel::prepare or GpuKernel::enqueue.
  template <class Work>
  Node node(size_t index, Work work) const {
    const Step& step = schedule_.steps[index];
    return {step.name, [this, &step, work, where = operands(index),
                        context = fmt::format("layer '{}'", step.name)] {
              with_context(context, [&] { (kernel_of(step).*work)(*queue_, where); });
            }};
  }

  Node whole(size_t index) const {
    const Node prepare = node(index, &GpuKernel::prepare);
    const Node enqueue = node(index, &GpuKernel::enqueue);
    return {enqueue.name, [=] {
              prepare.enqueue();
              enqueue.enqueue();
            }};
  }

  std::vector<Node> timed_nodes(const Stretch& stretch) const {
    std::vector<Node> nodes;
    for (size_t index = stretch.begin; index < stretch.end; ++index) {
      const Node step = whole(index);
      nodes.push_back({step.name, [this, step, index] {
                         if (index == 0) {
                           for (const Mark mark : {kIdle, kFirstStep}) queue_->mark(mark);
                         }
                         step.enqueue();
                         queue_->mark(kFirstStep + index + 1);
                       }});
      if (index > stretch.begin) nodes.back().after = {nodes.size() - 2};
    }
    return nodes;
  }

  std::vector<Node> overlapping_nodes(const Stretch& stretch) const {
    std::vector<Node> nodes;
    std::vector<std::vector<Region>> touched;
    for (size_t index = stretch.begin; index < stretch.end; ++index) {
      if (kernel_of(schedule_.steps[index]).prepared_bytes() > 0) {
        nodes.push_back(node(index, &GpuKernel::prepare));
        touched.push_back(regions(index, true));
      }
      nodes.push_back(node(index, &GpuKernel::enqueue));
      touched.push_back(regions(index, false));
    }
    const std::vector<std::vector<size_t>> after = find_dependencies(touched);
    for (size_t index = 0; index < nodes.size(); ++index) nodes[index].after = after[index];
    return nodes;
  }

  std::vector<Stretch> cut(size_t bytes) const {
    std::vector<bool> on_host;
    on_host.reserve(schedule_.steps.size());
    for (const Step& step : schedule_.steps) on_host.push_back(kernel_of(step).runs_on_host());
    return cut_into_stretches(schedule_, on_host, bytes);
  }

  // A timed run is cut as little as can be, since the wait for a launch would land on a step.
  Program record(bool timed) const {
    Program program;
    for (const Stretch& stretch : timed ? cut(SIZE_MAX) : stretches_) {
      const std::vector<Node> nodes = timed ? timed_nodes(stretch) : overlapping_nodes(stretch);
      const bool on_host =
          !nodes.empty() && kernel_of(schedule_.steps[stretch.begin]).runs_on_host();
      program.push_back(on_host ? nodes.front().enqueue : queue_->record(nodes));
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
  size_t bytes_;
  std::vector<size_t> scratch_;  // these two are offsets, by step
  std::vector<size_t> prepared_;
  Memory memory_;
  Ports ports_;
  std::shared_ptr<Queue> queue_;
  std::shared_ptr<Queue> uploads_;
  std::shared_ptr<Queue> downloads_;
  std::vector<Stretch> stretches_;
  Program overlapped_;
  Program timed_;
};

}  // namespace

std::unique_ptr<Executor> make_executor(Device& device, const Schedule& schedule) {
  return std::make_unique<GpuExecutor>(device, schedule);
}

}  // namespace lamina::gpu
