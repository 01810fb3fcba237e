#include <cublasLt.h>

#include "backends/gpu/cuda/driver.h"
#include "backends/gpu/cuda/libraries.h"
#include "core/error.h"

namespace lamina::gpu::cuda {
namespace {

constexpr int kTried = 3;
constexpr size_t kScratchBytes = size_t{4} << 20;

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLASLt failed: {}", cublasLtGetStatusString(status));
}

cublasLtHandle_t handle() {
  const auto lock = lock_recording();
  enter_context();
  static cublasLtHandle_t shared = nullptr;
  if (shared == nullptr) check(cublasLtCreate(&shared));
  return shared;
}

// A column for each pixel.
cublasLtMatrixLayoutOpaque_t matrix(const View& view) {
  const cudaDataType type = view.dtype == DType::f32   ? CUDA_R_32F
                            : view.dtype == DType::f16 ? CUDA_R_16F
                                                       : CUDA_R_16BF;
  cublasLtMatrixLayoutOpaque_t layout{};
  check(cublasLtMatrixLayoutInit(&layout, type, view.shape[1], view.size() / view.shape[1],
                                 row_pitch(view, 1)));
  return layout;
}

// y = activation(weights' x + residual + bias)
struct Product {
  Product(const Convolution& convolution, Precision precision)
      : x(matrix(convolution.input(kData))),
        weights(matrix(convolution.input(kWeights))),
        y(matrix(convolution.task.outputs[0])),
        residual(convolution.has_residual() ? matrix(convolution.input(kResidual)) : y),
        beta(convolution.has_residual() ? 1 : 0) {
    const bool tf32 = precision == Precision::tf32;
    check(cublasLtMatmulDescInit(
        &operation, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F));
    const bool relu = !convolution.parts()[0].activation.is_identity();
    set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
  }

  template <class T>
  void set(cublasLtMatmulDescAttributes_t name, T value) {
    check(cublasLtMatmulDescSetAttribute(&operation, name, &value, sizeof value));
  }

  std::optional<cublasLtMatmulHeuristicResult_t> guess(int rank) {
    cublasLtMatmulPreferenceOpaque_t preference{};
    check(cublasLtMatmulPreferenceInit(&preference));
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
      check(cublasLtMatmulPreferenceSetAttribute(&preference, name, &value, sizeof value));
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kScratchBytes);
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    for (const auto name :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      prefer(name, uint32_t{kVectorBytes});
    }
    std::array<cublasLtMatmulHeuristicResult_t, kTried> results{};
    int count = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle(), &operation, &weights, &x, &residual, &y,
                                       &preference, kTried, results.data(), &count);
    if (status != CUBLAS_STATUS_SUCCESS || rank >= count) return std::nullopt;
    return results.at(rank);
  }

  void run(const cublasLtMatmulHeuristicResult_t& how, Queue& queue, std::span<const Address> at) {
    const float alpha = 1;
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, pointer(at[kBias]));
    // Without a residual, the output stands in its place.
    check(cublasLtMatmul(handle(), &operation, &alpha, pointer(at[kWeights]), &weights,
                         pointer(at[kData]), &x, &beta, pointer(at[kResidual]), &residual,
                         pointer(at[at.size() - 2]), &y, &how.algo, pointer(at.back()),
                         how.workspaceSize, stream_of(queue)));
  }

  cublasLtMatmulDescOpaque_t operation{};
  cublasLtMatrixLayoutOpaque_t x;
  cublasLtMatrixLayoutOpaque_t weights;
  cublasLtMatrixLayoutOpaque_t y;
  cublasLtMatrixLayoutOpaque_t residual;
  float beta;
};

std::optional<Routine> build(Product product, int rank) {
  const auto how = product.guess(rank);
  if (!how) return std::nullopt;
  const auto launch = [product, how = *how](Queue& queue, std::span<const Address> arguments) {
    Product(product).run(how, queue, arguments);
  };
  return Routine{"cublaslt", launch, how->workspaceSize};
}

}  // namespace

void add_cublas(std::vector<Candidate>& candidates, const Convolution& convolution,
                Precision precision) {
  if (!suits_libraries(convolution) || convolution.window() != Window{} ||
      convolution.groups() > 1) {
    return;
  }
  for (int rank = 0; rank < kTried; ++rank) {
    candidates.push_back({fmt::format("cublaslt {}", rank),
                          [=] { return build(Product(convolution, precision), rank); }});
  }
}

std::string cublas_version() {
  const size_t version = cublasLtGetVersion();
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace lamina::gpu::cuda
