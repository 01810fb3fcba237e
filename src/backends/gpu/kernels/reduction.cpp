#include <fmt/format.h>

#include <bit>

#include "backends/gpu/kernels/column_sums.h"
#include "backends/gpu/kernels/kernels.h"
#include "backends/gpu/kernels/map.h"
#include "core/math.h"

namespace lamina::gpu {
namespace {

constexpr int64_t kThreads = 256;
constexpr int64_t kWarp = 32;
constexpr int64_t kThreadsToFillDevice = 1 << 17;

// Writes a kernel in which WORKERS threads share each line: the cells of x along `axes`. It has
//   EACH_CELL(body), which runs the body at this thread's cells of the line, and
//   FOLD(value, step), which leaves the step of a and b over all workers' values in each one's.
class LineWriter : public SourceWriter {
 public:
  LineWriter(const View& x, const std::vector<int>& axes) : SourceWriter(1) {
    std::vector<int> along;
    std::vector<int> across;
    int64_t length = 1;
    for (const int axis : memory_order(x)) {
      const bool reduced = std::find(axes.begin(), axes.end(), axis) != axes.end();
      (reduced ? along : across).push_back(axis);
      if (reduced) length *= x.shape[axis];
    }
    const int64_t lines = x.size() / length;
    // Neighbouring threads read neighbouring elements, whichever way the lines lie.
    const bool contiguous = !along.empty() && along.front() == fastest_axis(x);
    const int64_t most = contiguous ? kThreads : kThreads / std::min(lines, kWarp);
    const int64_t wanted = std::max(kThreadsToFillDevice / lines, contiguous ? kWarp : 1);
    const int64_t workers = std::bit_floor<uint64_t>(std::min({most, wanted, length}));
    groups_ = ceil_div(lines, kThreads / workers);

    add_argument("x", x, 0, false);
    sizes({{"LENGTH", length}, {"LINES", lines}});
    define({{"WORKERS", workers}});
    define({{"WORKER_STEP", contiguous ? 1 : kThreads / workers}});
    define({{"LINE_STEP", contiguous ? workers : 1}});
    define("AT_LINE", coordinates("line", x.shape, across));
    define("AT_CELL", coordinates("cell", x.shape, along));
    define("EACH_CELL(body)",
           "_Pragma(\"unroll 8\") for (Index cell = worker; cell < LENGTH && line < LINES; "
           "cell += WORKERS) { AT_CELL body; }");
    define("FOLD(value, step)",
           "for (int apart = WORKERS / 2; apart > 0; apart /= 2) { "
           "BARRIER; folded[THREAD] = value; BARRIER; "
           "const float a = value; const float b = folded[THREAD ^ apart * WORKER_STEP]; "
           "value = step; }");
  }

  Source fold(const View& y, std::string_view body) {
    add_argument("y", y, 0, false);
    return finish(fmt::format(R"(
      SHARED float folded[THREADS];
      START;
      const int worker = THREAD / WORKER_STEP % WORKERS;
      const Index line = (Index)GROUP * (THREADS / WORKERS) + THREAD / LINE_STEP % (THREADS / WORKERS);
      AT_LINE {})",
                              body),
                  groups_, kThreads);
  }

 private:
  int64_t groups_;
};

// The value to start from, and the step.
std::pair<std::string_view, std::string_view> folding(Reduce::Kind kind) {
  switch (kind) {
    case Reduce::Kind::max: return {"-INFINITE", "maximum(a, b)"};
    case Reduce::Kind::min: return {"INFINITE", "minimum(a, b)"};
    case Reduce::Kind::product: return {"1", "a * b"};
    case Reduce::Kind::sum:
    case Reduce::Kind::mean: break;
  }
  return {"0", "a + b"};
}

}  // namespace

Source generate(const Reduce& op, const Task& task, bool) {
  LineWriter writer(task.input(0)->view, op.axes);
  writer.define("FIRST", folding(op.kind).first);
  writer.define("STEP", folding(op.kind).second);
  writer.define("DIVISOR", op.kind == Reduce::Kind::mean ? "LENGTH" : "1");
  return writer.fold(task.outputs[0], R"(
    float result = FIRST;
    EACH_CELL(const float a = result; const float b = x_get(x, x_here); result = STEP)
    FOLD(result, STEP)
    if (worker == 0 && line < LINES) y_set(y, y_here, result / DIVISOR);)");
}

// A few long lines, as for the gradient of a bias, need more groups than there are lines.
Routine assemble(const Reduce& op, const Task& task, bool aligned, Device& device) {
  constexpr int64_t kLongLine = 256;
  const View& x = task.input(0)->view;
  const View& y = task.outputs[0];
  const bool adds = op.kind == Reduce::Kind::sum || op.kind == Reduce::Kind::mean;
  if (!adds || x.rank() < 2 || row_pitch(x, 1) == 0 || y.size() != x.shape[1] ||
      y.shape[1] != x.shape[1] || x.size() / y.size() < kLongLine) {
    return {"generated", device.compile(generate(task, aligned))};
  }
  ColumnSums sums(x);
  sums.writer.add_argument("x", as_matrix(x), 1, aligned);
  sums.writer.add_argument("y", {{y.dtype, {y.size()}}, {y.strides[1]}}, 0, false);
  sums.writer.define("DIVISOR", op.kind == Reduce::Kind::mean ? "ALL_ROWS" : "1");
  return sums.assemble({.add = "float a[V]; x_read(x, x_at(row, c), a); EACH(l) first[l] += a[l];",
                        .finish = "y_set(y, y_at(c), one / DIVISOR);"},
                       device);
}

Source generate(const Softmax& op, const Task& task, bool) {
  LineWriter writer(task.input(0)->view, {op.axis});
  writer.define("RESULT(a)", op.logarithm ? "a - log(sum)" : "exp(a) / sum");
  return writer.fold(task.outputs[0], R"(
    float peak = -INFINITE, sum = 0;
    EACH_CELL(peak = maximum(peak, x_get(x, x_here)))
    FOLD(peak, maximum(a, b))
    EACH_CELL(sum += exp(x_get(x, x_here) - peak))
    FOLD(sum, a + b)
    EACH_CELL(y_set(y, y_here, RESULT(x_get(x, x_here) - peak))))");
}

Source generate(const LayerNorm& op, const Task& task, bool) {
  LineWriter writer(task.input(0)->view, {op.axis});
  writer.define_float("EPSILON", op.epsilon);
  const auto add_parameter = [&](size_t index, std::string_view name, const char* otherwise) {
    const Operand* input = task.input(index);
    if (input != nullptr) writer.add_argument(name, input->view, 0, false);
    writer.define(fmt::format("{}_value", name),
                  input != nullptr ? fmt::format("{0}_get({0}, {0}_at(cell))", name) : otherwise);
  };
  add_parameter(1, "scale", "1");
  add_parameter(2, "shift", "0");
  return writer.fold(task.outputs[0], R"(
    float mean = 0, squares = 0;
    EACH_CELL(mean += x_get(x, x_here))
    FOLD(mean, a + b)
    mean /= LENGTH;
    EACH_CELL(const float a = x_get(x, x_here) - mean; squares += a * a)
    FOLD(squares, a + b)
    const float gain = 1.0f / sqrt(squares / LENGTH + EPSILON);
    EACH_CELL(y_set(y, y_here, (x_get(x, x_here) - mean) * gain * scale_value + shift_value)))");
}

}  // namespace lamina::gpu
