#pragma once

#include "formats/caffe/training.pb.h"
#include "train/solver.h"

namespace lamina::train {

struct SolverFile {
  struct Net {
    std::filesystem::path path;
    caffe::schema::State state;
    int64_t batches = 0;  // of a test
  };

  Solver solver;
  Net training;
  std::vector<Net> tests;
  std::optional<std::filesystem::path> weights;
};

SolverFile read_solver(const std::filesystem::path& path);

}  // namespace lamina::train
