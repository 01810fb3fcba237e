// A prototxt and, after a zero byte, its caffemodel. The text may also be a solver.
#include "harness.h"
#include "image/picture.h"
#include "train/state.h"

namespace lamina::fuzz {
namespace {

// A solver and a network that name each other, and pictures to learn from.
void put_training_files() {
  Picture picture({6, 6});
  std::ranges::fill(picture.pixels(), Pixel{1, 2, 3});
  put("picture.png", encode_png(picture));
  put("list.txt", "picture.png 0\npicture.png 1\n");
  put("trained.prototxt",
      "layer { name: 'd' type: 'ImageData' top: 'd' top: 'l' image_data_param { source: "
      "'list.txt' } } layer { name: 'loss' type: 'SoftmaxWithLoss' bottom: 'd' bottom: 'l' }");
}

void prepare_training(const std::filesystem::path& solver) {
  attempt([&] {
    const train::Course course = train::solver_course({.model = solver});
    course.solver.check();
    course.solver.rate_at(course.solver.max_iter / 2);
    course.deployment.build(1);
  });
}

}  // namespace

void feed(std::string_view bytes) {
  [[maybe_unused]] static const bool kReady = (put_training_files(), true);
  const std::string_view text = bytes.substr(0, bytes.find('\0'));
  const bool has_weights = text.size() < bytes.size();
  if (has_weights) put("weighted.caffemodel", bytes.substr(text.size() + 1));
  const auto path = put(has_weights ? "weighted.prototxt" : "net.prototxt", text);
  if (text.find("base_lr") != text.npos) return prepare_training(path);
  if (text.find("list.txt") != text.npos) {
    prepare_training(put("solver.prototxt",
                         "net: 'net.prototxt' base_lr: 1 lr_policy: 'fixed' test_iter: 1 "
                         "max_iter: 1"));
  }
  exercise_model(path, bytes.size());
}

}  // namespace lamina::fuzz
