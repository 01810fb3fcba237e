#include "train/train.h"

#include <cmath>
#include <deque>
#include <numeric>

#include "backends/cpu/topology.h"
#include "core/clock.h"
#include "core/error.h"
#include "runtime/session.h"
#include "train/learner.h"
#include "train/scoring.h"
#include "train/snapshots.h"

namespace lamina::train {
namespace {

using Event = Progress::Event;
using Report = std::function<void(const Progress&)>;

bool is_due(int64_t iteration, int64_t interval) {
  return interval > 0 && iteration % interval == 0;
}

// Fine-tuning leaves its length open until the pictures and the processes are counted.
void settle_length(Course& course, const Options& options, int processes) {
  constexpr double kDefaultEpochs = 10;
  constexpr int64_t kLeastIterations = 100;
  Solver& solver = course.solver;
  const Feed& feed = course.training.feed;
  const auto iterations_for = [&](double epochs) {
    const double step = 1.0 * feed.batch * std::max<int64_t>(solver.iter_size, 1) * processes;
    return static_cast<int64_t>(std::min(std::ceil(epochs * feed.dataset->size() / step), 1e15));
  };
  if (options.fine_tuning) {
    solver.max_iter = std::max(iterations_for(kDefaultEpochs), kLeastIterations);
    solver.test_interval = std::max(iterations_for(1), kLeastIterations);
  }
  if (options.epochs) {
    if (!(*options.epochs > 0)) fail("the epochs are {}, expected more than 0", *options.epochs);
    solver.max_iter = iterations_for(*options.epochs);
  }
}

Course plan_course(const Options& options, int processes) {
  Course course = options.fine_tuning ? fine_tuning_course(options) : solver_course(options);
  settle_length(course, options, processes);
  if (options.adjust) options.adjust(course.solver);
  with_context(options.model, [&] { course.solver.check(); });
  return course;
}

class Run {
 public:
  Run(const Options& options, Group& group, const Report& report, const std::atomic<bool>& stop)
      : options_(options),
        group_(group),
        report_(report),
        stop_(stop),
        backend_(backend_for(options.load)),
        threads_(options.load.threads > 0 ? options.load.threads : cpu::available_cpus()),
        course_(plan_course(options, group.size())),
        solver_(course_.solver),
        state_(initial_state(course_)),
        snapshots_(course_),
        progress_{.iterations = solver_.max_iter,
                  .classes = course_.deployment.labels,
                  .leads = group.rank() == 0} {}

  Progress finish() && {
    if (options_.resume) resume();
    if (progress_.leads) snapshots_.prepare(state_.iteration, options_.overwrite);
    for (const std::string& text : course_.notes) note(text);
    check_pictures(course_.training.feed);
    for (const Test& test : course_.tests) check_pictures(test.phase.feed);
    saved_ = state_.iteration;
    // The run before may have been killed between its state and its model, or had another prefix.
    const bool is_here = options_.resume && options_.resume->empty();
    const bool is_last = state_.iteration >= solver_.max_iter;
    if (state_.iteration > 0 && (is_here || is_last) && !snapshots_.has(state_.iteration)) save();
    if (state_.iteration == 0 && solver_.test_initialization) test();
    if (state_.iteration < solver_.max_iter && !is_stopped()) learn();
    const bool is_done = state_.iteration >= solver_.max_iter;
    if (state_.iteration != saved_ && (!is_done || solver_.snapshot_after_train)) save();
    if (is_done) test();
    return progress_;
  }

 private:
  void tell(Event event) {
    progress_.event = event;
    if (progress_.leads) report_(progress_);
  }

  void note(std::string text) {
    progress_.note = std::move(text);
    tell(Event::note);
  }

  double sum_over_group(double value) {
    group_.sum(std::span(&value, 1));
    return value;
  }

  bool is_stopped() { return sum_over_group(stop_ ? 1 : 0) > 0; }

  void resume() {
    const auto file = options_.resume->empty() ? snapshots_.latest_state() : options_.resume;
    if (file) restore_state(*file, course_, state_);
    progress_.iteration = state_.iteration;
    if (sum_over_group(state_.iteration) != state_.iteration * group_.size()) {
      fail("the processes see different snapshots; --resume needs a folder that they share");
    }
    if (file) progress_.snapshot = snapshots_.model_path(state_.iteration);
    note(file ? fmt::format("resuming from {}", file->string())
              : "there is no snapshot to resume from, so this starts afresh");
  }

  void check_pictures(const Feed& feed) {
    progress_.pictures = feed.dataset->size();
    feed.check(group_.rank(), group_.size(), threads_, [&](int64_t done) {
      progress_.checked = done * group_.size();
      tell(Event::checking);
      return !stop_;
    });
  }

  void learn() {
    Learner learner(course_, state_, backend_, group_, threads_);
    do {
      const Clock::time_point start = Clock::now();
      const double loss = learner.step();
      record(loss, ms_since(start));
      if (is_due(state_.iteration, solver_.snapshot)) save();
      if (state_.iteration == solver_.max_iter) break;
      if (is_due(state_.iteration, solver_.test_interval)) test();
    } while (!is_stopped());
  }

  void record(double loss, double ms) {
    constexpr int64_t kTimedIterations = 20;
    losses_.push_back(loss);
    if (std::ssize(losses_) > solver_.average_loss) losses_.pop_front();
    timed_ = std::min(timed_ + 1, kTimedIterations);
    const int64_t pictures = course_.training.feed.batch * solver_.iter_size * group_.size();
    Progress& now = progress_;
    now.iteration = state_.iteration;
    now.is_displayed = is_due(now.iteration, solver_.display);
    now.loss = std::accumulate(losses_.begin(), losses_.end(), 0.0) / losses_.size();
    now.rate = solver_.rate_at(now.iteration - 1);
    now.iteration_ms += (ms - now.iteration_ms) / timed_;
    now.pictures_per_second = 1000 * pictures / now.iteration_ms;
    now.seconds_left = (now.iterations - now.iteration) * now.iteration_ms / 1000;
    tell(Event::stepped);
  }

  void test() {
    std::optional<Score> result = score(course_, backend_, group_, threads_, stop_);
    if (!result || result->measures.empty()) return;
    progress_.measures = std::move(result->measures);
    progress_.verdicts = std::move(result->verdicts);
    tell(Event::tested);
  }

  void save() {
    if (progress_.leads) snapshots_.save(state_);
    if (progress_.leads && options_.overwrite) snapshots_.remove_states_after(state_.iteration);
    saved_ = state_.iteration;
    progress_.snapshot = snapshots_.model_path(state_.iteration);
    tell(Event::saved);
  }

  const Options& options_;
  Group& group_;
  const Report& report_;
  const std::atomic<bool>& stop_;
  std::shared_ptr<Backend> backend_;
  int threads_;
  Course course_;
  const Solver& solver_;
  State state_;
  Snapshots snapshots_;
  Progress progress_;
  std::deque<double> losses_;
  int64_t timed_ = 0;
  int64_t saved_ = 0;
};

}  // namespace

Progress train(const Options& options, const Report& report, const std::atomic<bool>& stop) {
  const std::shared_ptr<Group> group = join_group();
  Progress result = Run(options, *group, report, stop).finish();
  group->leave();
  return result;
}

}  // namespace lamina::train
