#include "backends/gpu/kernels/epilogue.h"

#include <fmt/format.h>

#include <numeric>

#include "core/math.h"

namespace lamina::gpu {
namespace {

View sums_of(const Convolution& convolution, int64_t parts) {
  return dense_view(
      {DType::f32, {parts, convolution.pixels(), convolution.input(kWeights).shape[0]}});
}

}  // namespace

int64_t output_lanes(const Convolution& convolution, int64_t most) {
  for (const auto& part : convolution.parts()) {
    most = std::gcd(most, part.channels / convolution.groups());
  }
  return most;
}

void add_epilogue(SourceWriter& writer, const Convolution& convolution) {
  const bool has_bias = convolution.task.input(kBias) != nullptr;
  if (has_bias) writer.add_argument("bias", convolution.input(kBias), 0, convolution.aligned);
  writer.define("READ_BIAS(n, v)", has_bias ? "bias_read(bias, n, v)" : "");
  if (convolution.has_residual()) {
    writer.add_argument("residual", as_matrix(convolution.input(kResidual)), 1,
                        convolution.aligned);
  }
  writer.define("READ_RESIDUAL(m, n, v)",
                convolution.has_residual() ? "residual_read(residual, residual_at(m, n), v)" : "");
  std::string write;
  size_t index = 0;
  for (const auto& [channels, activation] : convolution.parts()) {
    const std::string name = fmt::format("y{}", index);
    writer.add_argument(name, as_matrix(convolution.task.outputs[index++]), 1, convolution.aligned);
    writer.define_activation(name + "_activate", activation);
    if (index < convolution.parts().size()) {
      write += fmt::format("if (filter < {}) ", writer.size(channels));
    }
    write += fmt::format(
        "{{ EACH(l) v[l] = {0}_activate(v[l]); {0}_write({0}, {0}_at(m, filter), v); break; }} "
        "filter -= {1}; ",
        name, writer.size(channels));
  }
  writer.define("WRITE_OUTPUT(m, n, v)",
                fmt::format("do {{ int filter = n; {}}} while (0)", write));
  writer.define("FINISH(m, n, v)",
                "{ float shift[V], added[V]; EACH(l) shift[l] = added[l] = -0.0f; "
                "READ_BIAS(n, shift); READ_RESIDUAL(m, n, added); "
                "EACH(l) v[l] = v[l] + shift[l] + added[l]; WRITE_OUTPUT(m, n, v); }");
}

namespace {

// Takes the matrices and then the epilogue's arguments.
Source generate_epilogue(const Convolution& convolution, int64_t parts) {
  constexpr int kThreads = 128;
  const int64_t lanes = output_lanes(convolution, kVectorBytes / sizeof(float));
  const View sums = sums_of(convolution, parts);
  SourceWriter writer(lanes);
  writer.add_argument("sums", sums, 2, true);
  add_epilogue(writer, convolution);
  writer.sizes({{"PARTS", parts}, {"M", sums.shape[1]}, {"N", sums.shape[2]}});
  return writer
      .finish(R"(
        START;
        const Index cell = ((Index)GROUP * THREADS + THREAD) * V, m = cell / N, n = cell % N;
        if (m >= M) return;
        float v[V], a[V];
        sums_read(sums, cell, v);
        for (Index part = 1; part < PARTS; ++part) {
          sums_read(sums, part * M * N + cell, a);
          EACH(l) v[l] += a[l];
        }
        FINISH(m, n, v))",
              ceil_div(sums.size() / parts / lanes, kThreads), kThreads)
      .named("epilogue");
}

}  // namespace

Routine with_epilogue(const Routine& sum, const Convolution& convolution, int64_t parts,
                      Device& device) {
  const size_t rest_at = round_up(sums_of(convolution, parts).byte_size(), kArenaAlignment);
  const Launch finish = device.compile(generate_epilogue(convolution, parts));
  const auto launch = [=](Queue& queue, std::span<const Address> at) {
    const Address sums = at.back();
    sum.launch(queue, std::array{at[kData], at[kWeights], sums, sums + rest_at});
    std::vector<Address> last(at.begin() + kWeights, at.end());
    last.front() = sums;
    finish(queue, last);
  };
  return {sum.name, launch, rest_at + sum.scratch_bytes};
}

}  // namespace lamina::gpu
