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

// A matrix with a column for each pixel, cut into `count` along the view's `axis`.
cublasLtMatrixLayoutOpaque_t matrix(View view, int32_t count, int axis = 1) {
  const int64_t pitch = row_pitch(view, 1);
  view.shape[axis] /= count;
  const cudaDataType type = view.dtype == DType::f32   ? CUDA_R_32F
                            : view.dtype == DType::f16 ? CUDA_R_16F
                                                       : CUDA_R_16BF;
  cublasLtMatrixLayoutOpaque_t layout{};
  check(cublasLtMatrixLayoutInit(&layout, type, view.shape[1], view.size() / view.shape[1], pitch));
  if (count == 1) return layout;
  const auto set = [&](cublasLtMatrixLayoutAttribute_t name, auto value) {
    check(cublasLtMatrixLayoutSetAttribute(&layout, name, &value, sizeof value));
  };
  set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, count);
  set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, view.shape[axis] * view.strides[axis]);
  return layout;
}

// A pointwise convolution, y = activation(weights' x + residual + bias), or `count` groups without
// bias. Its weight gradient is the same call, with dy in the place of x and x in that of the
// weights.
class Product {
 public:
  Product(const Convolution& convolution, Precision precision, int32_t count)
      : x_(matrix(convolution.input(kData), count)),
        weights_(matrix(convolution.input(kWeights), count, 0)),
        y_(matrix(convolution.task.outputs[0], count)),
        residual_(convolution.has_residual() ? matrix(convolution.input(kResidual), count) : y_),
        has_bias_(convolution.task.input(kBias) != nullptr),
        has_residual_(convolution.has_residual()),
        is_gradient_(convolution.is_weight_gradient()) {
    const bool tf32 = precision == Precision::tf32;
    check(cublasLtMatmulDescInit(
        &operation_, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F));
    set(is_gradient_ ? CUBLASLT_MATMUL_DESC_TRANSB : CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
    if (is_gradient_) std::swap(x_, weights_);
    if (!has_bias_) return;
    const bool relu = !convolution.parts()[0].activation.is_identity();
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
  }

  // The algorithm that cuBLASLt's heuristics put in place `rank`.
  std::optional<Routine> build(int rank) {
    cublasLtMatmulPreferenceOpaque_t preference{};
    check(cublasLtMatmulPreferenceInit(&preference));
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
      check(cublasLtMatmulPreferenceSetAttribute(&preference, name, &value, sizeof value));
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
           is_gradient_ ? 8 * kScratchBytes : kScratchBytes);
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    for (const auto name :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      prefer(name, uint32_t{kVectorBytes});
    }
    std::array<cublasLtMatmulHeuristicResult_t, kTried> results{};
    int count = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle(), &operation_, &weights_, &x_, &residual_, &y_,
                                       &preference, kTried, results.data(), &count);
    if (status != CUBLAS_STATUS_SUCCESS || rank >= count) return std::nullopt;
    how_ = results.at(rank);
    return Routine{
        "cublaslt",
        [*this](Queue& queue, std::span<const Address> at) { Product(*this).run(queue, at); },
        how_.workspaceSize};
  }

 private:
  template <class T>
  void set(cublasLtMatmulDescAttributes_t name, T value) {
    check(cublasLtMatmulDescSetAttribute(&operation_, name, static_cast<const void*>(&value),
                                         sizeof value));
  }

  void run(Queue& queue, std::span<const Address> at) {
    const float alpha = 1;
    const float beta = has_residual_ ? 1 : 0;
    void* y = pointer(at[at.size() - 2]);
    if (has_bias_) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, pointer(at[kBias]));
    check(cublasLtMatmul(handle(), &operation_, &alpha,
                         pointer(at[is_gradient_ ? kData : kWeights]), &weights_,
                         pointer(at[is_gradient_ ? kWeights : kData]), &x_, &beta,
                         has_residual_ ? pointer(at[kResidual]) : y, &residual_, y, &y_, &how_.algo,
                         pointer(at.back()), how_.workspaceSize, stream_of(queue)));
  }

  cublasLtMatmulDescOpaque_t operation_{};
  cublasLtMatrixLayoutOpaque_t x_;
  cublasLtMatrixLayoutOpaque_t weights_;
  cublasLtMatrixLayoutOpaque_t y_;
  cublasLtMatrixLayoutOpaque_t residual_;
  bool has_bias_;
  bool has_residual_;
  bool is_gradient_;
  cublasLtMatmulHeuristicResult_t how_{};
};

void add_ranks(std::vector<Candidate>& candidates, const Convolution& convolution,
               Precision precision) {
  const auto groups = static_cast<int32_t>(convolution.groups());
  for (int rank = 0; rank < kTried; ++rank) {
    candidates.push_back({fmt::format("cublaslt {}", rank),
                          [=] { return Product(convolution, precision, groups).build(rank); }});
  }
}

}  // namespace

void add_cublas(std::vector<Candidate>& candidates, const Convolution& convolution,
                Precision precision) {
  if (suits_libraries(convolution) && convolution.window() == Window{} &&
      convolution.groups() == 1) {
    add_ranks(candidates, convolution, precision);
  }
}

std::vector<Candidate> cublas_products(const Convolution& convolution) {
  const int64_t filters = convolution.input(kWeights).shape[0] / convolution.groups();
  std::vector<Candidate> candidates;
  if (filters * sizeof(float) % kVectorBytes == 0)
    add_ranks(candidates, convolution, Precision::f32);
  return candidates;
}

std::string cublas_version() {
  const size_t version = cublasLtGetVersion();
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace lamina::gpu::cuda
