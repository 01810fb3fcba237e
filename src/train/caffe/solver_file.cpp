#include "train/caffe/solver_file.h"

#include "core/error.h"
#include "core/mapped_file.h"
#include "formats/text_proto.h"
#include "train/caffe/definition.h"
#include "train/caffe/solver_settings.h"

namespace lamina::train {
namespace {

namespace fs = std::filesystem;
using Message = caffe::training::Solver;

Message parse(std::string_view text) {
  Message file;
  const std::vector<text_proto::UnknownField> unknown = text_proto::parse(text, file, {});
  for (const text_proto::UnknownField& field : unknown) {
    if (field.name == "layer" || field.name == "layers") {
      fail("this is a network, expected a solver; --data DIR fine-tunes a network");
    }
    if (field.name.ends_with("net_param")) {
      fail("{} is not supported: put the network in a file, and name it with 'net'", field.name);
    }
  }
  if (!unknown.empty()) fail("{}", unknown.front().complaint());
  return file;
}

Solver to_solver(const Message& file) {
  if (file.has_type() && file.has_solver_type()) fail("it has both type and solver_type");
  if (file.snapshot_format() == Message::HDF5) fail("snapshot_format HDF5 is not supported");
  const std::string& decay = file.regularization_type();
  if (decay != "L1" && decay != "L2") fail("regularization_type is '{}', expected L1 or L2", decay);
  if (!file.has_base_lr()) fail("it has no base_lr");
  return {
      .type =
          parse_rule(file.has_solver_type() ? Message::Type_Name(file.solver_type()) : file.type()),
      .momentum = file.momentum(),
      .momentum2 = file.momentum2(),
      .rms_decay = file.rms_decay(),
      .delta = file.delta(),
      .weight_decay = file.weight_decay(),
      .l1_decay = decay == "L1",
      .clip_gradients =
          file.clip_gradients() < 0 ? std::nullopt : std::optional(file.clip_gradients()),
      .lr_policy = parse_policy(file.lr_policy()),
      .base_lr = file.base_lr(),
      .gamma = file.gamma(),
      .power = file.power(),
      .stepsize = file.stepsize(),
      .stepvalues = {file.stepvalue().begin(), file.stepvalue().end()},
      .max_iter = file.max_iter(),
      .iter_size = file.iter_size(),
      .average_loss = file.average_loss(),
      .display = file.display(),
      .test_interval = file.test_interval(),
      .test_initialization = file.test_initialization(),
      .snapshot = file.snapshot(),
      .snapshot_after_train = file.snapshot_after_train(),
      .snapshot_prefix = file.snapshot_prefix(),
      .random_seed = static_cast<uint64_t>(std::max<int64_t>(file.random_seed(), 0)),
  };
}

// Each test_iter is for a test_net or, after those, for the TEST phase of `net`.
std::vector<SolverFile::Net> tests_of(const Message& file, const fs::path& path) {
  const int count = file.test_iter_size();
  if (file.has_net() ? count < file.test_net_size() : count != file.test_net_size()) {
    fail("there are {} test_iter values for {} test nets", count, file.test_net_size());
  }
  if (file.test_state_size() != 0 && file.test_state_size() != count) {
    fail("there are {} test_state values for {} tests", file.test_state_size(), count);
  }
  std::vector<SolverFile::Net> tests(count);
  for (int index = 0; index < count; ++index) {
    SolverFile::Net& test = tests[index];
    test.path = locate(index < file.test_net_size() ? file.test_net(index) : file.net(), path);
    if (index < file.test_state_size()) test.state = file.test_state(index);
    test.batches = file.test_iter(index);
    if (test.batches < 0) fail("test_iter is {}, expected 0 or more", test.batches);
  }
  std::erase_if(tests, [](const SolverFile::Net& test) { return test.batches == 0; });
  return tests;
}

}  // namespace

Solver read_solver_settings(const fs::path& path) {
  const auto mapped = MappedFile::open(path);
  return with_context(path.string(), [&] { return to_solver(parse(mapped->bytes())); });
}

SolverFile read_solver(const fs::path& path) {
  const auto mapped = MappedFile::open(path);
  return with_context(path.string(), [&] {
    const Message file = parse(mapped->bytes());
    if (file.has_net() == file.has_train_net()) fail("expected either 'net' or 'train_net'");
    SolverFile read{
        to_solver(file),
        {locate(file.has_net() ? file.net() : file.train_net(), path), file.train_state()},
        tests_of(file, path)};
    fs::path& prefix = read.solver.snapshot_prefix;
    if (std::error_code ignored; prefix.empty() || is_directory(prefix, ignored)) {
      prefix = (prefix.empty() ? path.parent_path() : prefix) / path.stem();
    }
    if (file.weights_size() > 1) fail("it names {} weights, expected one", file.weights_size());
    if (file.weights_size() == 1) read.weights = locate(file.weights(0), path);
    return read;
  });
}

}  // namespace lamina::train
