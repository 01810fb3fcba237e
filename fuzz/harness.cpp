#include "harness.h"

#include <unistd.h>

#include <array>
#include <fstream>
#include <new>

#include "lamina/error.h"
#include "profile/inspection.h"
#include "runtime/memory_need.h"
#include "runtime/session.h"

namespace lamina::fuzz {
namespace {

namespace fs = std::filesystem;

struct Folder {
  fs::path path = "/dev/shm/lamina-fuzz-" + std::to_string(getpid());

  Folder() { fs::create_directory(path); }
  ~Folder() { fs::remove_all(path); }
};

InputShapes settle_free_dims(const std::vector<TensorInfo>& inputs) {
  InputShapes shapes;
  for (TensorInfo input : inputs) {
    if (std::ranges::count(input.shape, kFreeDim) == 0) continue;
    std::ranges::replace(input.shape, kFreeDim, 3);
    shapes[input.name] = input.shape;
  }
  return shapes;
}

bool is_small(const Plan& plan) {
  constexpr double kMaxWork = 3e6;  // in bytes and operations
  double work = 1.0 * plan.arena_bytes() + total_bytes(plan.inputs()) + total_bytes(plan.outputs());
  for (const StepInfo& step : plan.steps()) work += 1.0 * step.flops + step.traffic_bytes;
  return work < kMaxWork;
}

void run(const Plan& plan) {
  std::vector<Tensor> inputs;
  for (const TensorInfo& info : plan.inputs()) {
    Tensor& input = inputs.emplace_back(Tensor::zeros({info.dtype, info.shape}));
    if (info.dtype != DType::f32) continue;
    for (int index = 0; float& value : input.mutable_values<float>()) value = ++index % 7 * 0.4F;
  }
  plan.run(inputs);
}

}  // namespace

void attempt(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error&) {
    return;
  }
}

fs::path put(const char* name, std::string_view bytes) {
  static const Folder kFolder;
  fs::path path = kFolder.path / name;
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

void exercise_model(const fs::path& path, size_t variety) {
  constexpr std::array kPrecisions{"f32", "f32", "f32", "bf16", "int8"};
  attempt([&] {
    const Session session(path, {.precision = kPrecisions[variety % 5], .threads = 1});
    const InputShapes shapes = settle_free_dims(session.inputs());
    const PlanOptions options{.fuse = variety % 7 != 0};
    const auto model = variety % 4 == 0 ? session.compile_training(shapes, options)
                                        : session.compile(shapes, options);
    if (variety % 4 == 1 && shapes.empty()) report(inspect(session), variety % 8 == 1);
    if (is_small(model->plan)) run(model->plan);
  });
}

}  // namespace lamina::fuzz

// Tensors are allocated so. A large one is refused as on a small machine, which saves filling it.
void* operator new(size_t size, std::align_val_t alignment, const std::nothrow_t&) noexcept {
  return size > size_t{4} << 20 ? nullptr : operator new(size, alignment);
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  lamina::fuzz::feed({data, size});
  return 0;
}
