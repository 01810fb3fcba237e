#pragma once

#include <atomic>
#include <functional>

#include "image/preprocess_options.h"
#include "lamina/model.h"
#include "train/solver.h"
#include "train/verdict.h"

namespace lamina::train {

// How to fit a classifier to folders of pictures.
struct FineTuning {
  std::filesystem::path data;        // has one sub-folder for each class, or is a list
  std::filesystem::path validation;  // likewise; without it, a share of `data` is held out
  double validation_share = 0.1;
  PreprocessOptions preprocess;
  bool crop = true;  // at random, with some zoom
  bool mirror = true;
  std::string freeze;  // the last layer that stays as it is, or "all" for all but the new head
  // By default Adam, with each trained tensor's rate in proportion to the size of its values.
  std::optional<Rule> rule;
};

struct Options {
  std::string model;  // a Caffe solver, or any model if `fine_tuning` is set
  LoadOptions load;
  std::optional<FineTuning> fine_tuning;

  std::optional<uint64_t> seed;
  std::optional<double> epochs;
  std::function<void(Solver&)> adjust;  // has the last word on the solver, but for its seed

  // Continues from this .solverstate or, if it is empty, from the latest with the snapshots'
  // prefix.
  std::optional<std::filesystem::path> resume;
  bool overwrite = false;
};

using Measures = std::vector<std::pair<std::string, double>>;

// Where a run stands.
struct Progress {
  enum class Event : uint8_t {
    note,      // `note` says something that the user should know
    checking,  // `checked` of `pictures` have been read, before training starts
    stepped,
    tested,
    saved,
  };
  Event event = Event::note;
  std::string note;
  int64_t checked = 0;
  int64_t pictures = 0;

  int64_t iteration = 0;  // how many are done
  int64_t iterations = 0;
  bool is_displayed = false;   // whether the solver's `display` asks for this iteration
  std::optional<double> loss;  // the mean over the solver's `average_loss`
  double rate = 0;
  double iteration_ms = 0;  // smoothed
  double pictures_per_second = 0;
  double seconds_left = 0;

  Measures measures;              // of the latest test
  std::vector<Verdict> verdicts;  // likewise, in fine-tuning
  std::vector<std::string> classes;
  std::filesystem::path snapshot;  // the latest, as `run` takes it
  bool leads = true;               // under mpirun, one process alone reports and saves
};

// Trains, calling `report` on this thread. Once `stop` is set, from any thread or a signal handler,
// it ends the iteration, saves a snapshot and returns. Several runs may go on in one process.
Progress train(const Options& options, const std::function<void(const Progress&)>& report,
               const std::atomic<bool>& stop);

}  // namespace lamina::train
