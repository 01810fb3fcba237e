#include "train/state.h"

#include "core/error.h"
#include "formats/caffe/stored_blob.h"
#include "formats/wire.h"
#include "train/caffe/caffemodel.h"
#include "train/update.h"
#include "train/weights.h"

namespace lamina::train {
namespace {

using caffe::training::SolverState;

std::string identity_of(const Course& course) {
  return fmt::format("{} on {}", name_of(course.solver.type), course.identity);
}

void restore_tensors(const MappedFile& file, std::span<const std::string_view> blobs,
                     std::vector<Tensor> targets, const Graph& graph) {
  if (blobs.size() != targets.size()) {
    fail("it has {} tensors, expected {}", blobs.size(), targets.size());
  }
  for (size_t index = 0; index < blobs.size(); ++index) {
    const Tensor stored = caffe::parse_blob(file, blobs[index]).values;
    if (stored.shape() != targets[index].shape()) {
      fail("its '{}' has shape {}, expected {}",
           graph.parameters[index % graph.parameters.size()].name, to_string(stored.shape()),
           to_string(targets[index].shape()));
    }
    stored.read(0, targets[index].mutable_values<float>());
  }
}

std::vector<Tensor> all_weights(const Graph& graph) {
  std::vector<Tensor> weights;
  weights.reserve(graph.parameters.size());
  for (size_t index = 0; index < graph.parameters.size(); ++index) {
    weights.push_back(weights_of(graph, index));
  }
  return weights;
}

std::vector<Tensor> all_history(const State& state) {
  std::vector<Tensor> history;
  for (const auto& values : state.history)
    history.insert(history.end(), values.begin(), values.end());
  return history;
}

}  // namespace

State initial_state(Course& course) {
  Graph& graph = course.training.graph;
  std::vector<Shape> shapes;
  shapes.reserve(graph.parameters.size());
  for (const Parameter& parameter : graph.parameters)
    shapes.push_back(graph.shape(parameter.value));
  std::vector<Tensor> own = adjacent_tensors(shapes);
  for (size_t index = 0; index < own.size(); ++index) {
    weights_of(graph, index).read(0, own[index].mutable_values<float>());
    weights_of(graph, index) = own[index];
  }
  for (Test& test : course.tests) share_weights(graph, test.phase.graph);
  State state;
  state.history.resize(history_count(course.solver.type));
  for (std::vector<Tensor>& values : state.history) values = adjacent_tensors(shapes);
  return state;
}

// Serialised messages merge when they are joined, so only one tensor is ever copied twice.
std::string serialize_state(const Course& course, const State& state,
                            const std::filesystem::path& weights_file) {
  const std::vector<Tensor> weights = all_weights(course.training.graph);
  constexpr size_t kRoomForShape = 128;
  size_t size = 4096;
  for (const Tensor& tensor : weights) {
    size += (tensor.byte_size() + kRoomForShape) * (state.history.size() + 1);
  }
  std::string bytes;
  bytes.reserve(size);  // growing would hold most of it twice
  const auto append = [&](const std::vector<Tensor>& tensors, auto add) {
    for (const Tensor& tensor : tensors) {
      SolverState part;
      store_blob(tensor, *(part.*add)());
      part.AppendToString(&bytes);
    }
  };
  append(all_history(state), &SolverState::add_history);
  append(weights, &SolverState::add_weights);
  SolverState rest;
  rest.set_iter(static_cast<int32_t>(state.iteration));
  rest.set_learned_net(weights_file.string());
  rest.set_current_step(static_cast<int32_t>(std::ranges::count_if(
      course.solver.stepvalues, [&](int64_t step) { return step < state.iteration; })));
  rest.set_identity(identity_of(course));
  rest.AppendToString(&bytes);
  return bytes;
}

void restore_state(const std::filesystem::path& path, Course& course, State& state) {
  const auto file = MappedFile::open(path);
  with_context("cannot resume from " + path.string(), [&] {
    if (path.extension() != ".solverstate") fail("expected a .solverstate file");
    SolverState stored;
    std::vector<std::string_view> history;
    std::vector<std::string_view> weights;
    wire::parse(file->bytes(), stored, [&](int number, std::string_view payload) {
      const bool is_history = number == SolverState::kHistoryFieldNumber;
      if (!is_history && number != SolverState::kWeightsFieldNumber) return false;
      (is_history ? history : weights).push_back(payload);
      return true;
    });
    if (!stored.has_identity() || stored.iter() < 0) {
      fail("it is not a whole state that Lamina wrote; --weights starts from a .caffemodel");
    }
    if (stored.identity() != identity_of(course)) {
      fail("it is of {}, but this run is of {}", stored.identity(), identity_of(course));
    }
    const Graph& graph = course.training.graph;
    restore_tensors(*file, weights, all_weights(graph), graph);
    restore_tensors(*file, history, all_history(state), graph);
    state.iteration = stored.iter();
  });
}

}  // namespace lamina::train
