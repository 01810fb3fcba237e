#pragma once

#include "train/data/feed.h"
#include "train/train.h"

namespace lamina::train {

// A parameter's share of the solver's rate and weight decay. A rate of 0 freezes it.
struct Multipliers {
  float rate = 1;
  float decay = 1;
};

// A graph whose inputs are a feed's pictures and, if there is a second, its labels. Each output is
// a measure: one value for the batch, or one for each picture. Its parameters are unfolded.
struct Phase {
  Graph graph;
  Feed feed;
};

struct Test {
  Phase phase;
  int64_t pictures = 0;       // how many of the feed's to score
  bool gives_scores = false;  // the last output is no measure, but each class's log probability
};

// What a snapshot holds besides the weights.
struct Deployment {
  std::function<Graph(int64_t batch)> build;  // with unfolded parameters
  std::string prototxt;                       // empty unless the model is Caffe's
  Recipe recipe;
  std::vector<std::string> labels;
};

// All that a run does, whether a solver's file or fine-tuning asked for it.
struct Course {
  Solver solver;
  Phase training;                        // the constants of its parameters are the weights
  std::vector<float> loss_weights;       // by output; the loss is the weighted sum of all elements
  std::vector<Multipliers> multipliers;  // by parameter
  std::vector<Test> tests;
  Deployment deployment;
  std::string identity;  // a run resumes only from a state that says the same
  std::vector<std::string> notes;
};

Course solver_course(const Options& options);
Course fine_tuning_course(const Options& options);

}  // namespace lamina::train
