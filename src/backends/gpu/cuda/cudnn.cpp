#include <cudnn.h>

#include "backends/gpu/cuda/driver.h"
#include "backends/gpu/cuda/libraries.h"
#include "backends/gpu/kernels/kernels.h"
#include "core/error.h"

namespace lamina::gpu::cuda {
namespace {

constexpr int kTried = 5;

void check(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) fail("cuDNN failed: {}", cudnnGetErrorString(status));
}

// A handle serves one thread at a time. They are kept, since plans refer to them.
std::shared_ptr<cudnnContext> borrow_handle() {
  static std::vector<cudnnHandle_t> idle;
  const auto lock = lock_recording();
  enter_context();
  cudnnHandle_t handle = nullptr;
  if (idle.empty()) {
    check(cudnnCreate(&handle));
  } else {
    handle = idle.back();
    idle.pop_back();
  }
  return own(handle, [](cudnnHandle_t borrowed) {
    cudnnSetStream(borrowed, nullptr);
    idle.push_back(borrowed);
  });
}

// One of the objects of cuDNN's graph interface. It keeps those that it was given alive.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t made = nullptr;
    check(cudnnBackendCreateDescriptor(type, &made));
    raw_ = {made, cudnnBackendDestroyDescriptor};
  }

  cudnnBackendDescriptor_t raw() const { return raw_.get(); }

  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                  const std::vector<T>& values) {
    check(cudnnBackendSetAttribute(raw(), name, type, std::ssize(values),
                                   static_cast<const void*>(values.data())));
    return *this;
  }
  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T value) {
    check(cudnnBackendSetAttribute(raw(), name, type, 1, static_cast<const void*>(&value)));
    return *this;
  }
  Descriptor& numbers(cudnnBackendAttributeName_t name, std::span<const int64_t> values) {
    return set(name, CUDNN_TYPE_INT64, std::vector(values.begin(), values.end()));
  }
  Descriptor& number(cudnnBackendAttributeName_t name, int64_t value) {
    return set(name, CUDNN_TYPE_INT64, value);
  }
  Descriptor& parts(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& given) {
    std::vector<cudnnBackendDescriptor_t> raws;
    for (const Descriptor& part : given) {
      raws.push_back(part.raw());
      kept_.push_back(std::make_shared<Descriptor>(part));
    }
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, raws);
  }
  Descriptor& part(cudnnBackendAttributeName_t name, const Descriptor& given) {
    return parts(name, {given});
  }

  bool try_finalize() const { return cudnnBackendFinalize(raw()) == CUDNN_STATUS_SUCCESS; }
  Descriptor finalize() const {
    check(cudnnBackendFinalize(raw()));
    return *this;
  }

  template <class T>
  std::vector<T> get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                     std::vector<T> room) const {
    int64_t count = 0;
    check(cudnnBackendGetAttribute(raw(), name, type, std::ssize(room), &count,
                                   static_cast<void*>(room.data())));
    room.resize(std::min<size_t>(count, room.size()));
    return room;
  }
  int64_t get_number(cudnnBackendAttributeName_t name) const {
    return get<int64_t>(name, CUDNN_TYPE_INT64, {0}).at(0);
  }
  std::vector<Descriptor> get_parts(cudnnBackendAttributeName_t name,
                                    cudnnBackendDescriptorType_t type, size_t most) const {
    std::vector<Descriptor> found;
    std::vector<cudnnBackendDescriptor_t> raws;
    while (found.size() < most) raws.push_back(found.emplace_back(type).raw());
    const auto count = std::ssize(get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, raws));
    return {found.begin(), found.begin() + count};
  }

 private:
  std::vector<std::shared_ptr<Descriptor>> kept_;
  std::shared_ptr<void> raw_;
};

// A real tensor's id is its place among the arguments.
Descriptor tensor(const View& view, int64_t id, bool is_virtual = false) {
  const cudnnDataType_t type = view.dtype == DType::f32   ? CUDNN_DATA_FLOAT
                               : view.dtype == DType::f16 ? CUDNN_DATA_HALF
                                                          : CUDNN_DATA_BFLOAT16;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
      .numbers(CUDNN_ATTR_TENSOR_DIMENSIONS, view.shape)
      .numbers(CUDNN_ATTR_TENSOR_STRIDES, channels_last_view(view, row_pitch(view, 1)).strides)
      .number(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, kVectorBytes)
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
      .finalize();
}

Descriptor settings_of(const Window& window) {
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .number(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 2)
      .numbers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, window.pad_begin)
      .numbers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, window.pad_end)
      .numbers(CUDNN_ATTR_CONVOLUTION_DILATIONS, window.dilations)
      .numbers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, window.strides)
      .finalize();
}

Descriptor convolve(const Convolution& convolution, const Descriptor& y) {
  return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
      .part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, tensor(convolution.input(kData), kData))
      .part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
            tensor(convolution.input(kWeights), kWeights))
      .part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, y)
      .part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, settings_of(convolution.window()))
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.F)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.F)
      .finalize();
}

Descriptor weight_gradient(const Convolution& convolution) {
  return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR)
      .part(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, tensor(convolution.input(0), 0))
      .part(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, tensor(convolution.input(1), 1))
      .part(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, tensor(convolution.task.outputs[0], 2))
      .part(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
            settings_of(convolution.window()))
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_TYPE_FLOAT, 1.F)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, CUDNN_TYPE_FLOAT, 0.F)
      .finalize();
}

// y = x + addend, or relu(x) without one.
Descriptor pointwise(const Descriptor& x, const std::optional<Descriptor>& addend,
                     const Descriptor& y) {
  Descriptor settings(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  settings
      .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE,
           addend ? CUDNN_POINTWISE_ADD : CUDNN_POINTWISE_RELU_FWD)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, settings.finalize())
      .part(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
      .part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y);
  if (addend) operation.part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *addend);
  return operation.finalize();
}

int64_t output_id(const Convolution& convolution) {
  return convolution.has_residual() ? kResidual + 1 : kResidual;
}

std::vector<Descriptor> operations(const Convolution& convolution) {
  if (convolution.is_weight_gradient()) return {weight_gradient(convolution)};
  const View& y = convolution.task.outputs[0];
  const int64_t filters = y.shape[1];
  std::vector<std::optional<Descriptor>> stages;
  if (convolution.has_residual())
    stages.emplace_back(tensor(convolution.input(kResidual), kResidual));
  stages.emplace_back(tensor(channels_last_view({y.dtype, {1, filters, 1, 1}}, filters), kBias));
  if (!convolution.parts()[0].activation.is_identity()) stages.emplace_back();

  int64_t id = output_id(convolution);
  const auto between = [&] {
    return tensor(channels_last_view({DType::f32, y.shape}, filters), ++id, true);
  };
  Descriptor value = between();
  std::vector<Descriptor> all{convolve(convolution, value)};
  for (const std::optional<Descriptor>& addend : stages) {
    const Descriptor next =
        &addend == &stages.back() ? tensor(y, output_id(convolution)) : between();
    all.push_back(pointwise(value, addend, next));
    value = next;
  }
  return all;
}

// Only plain sums, with the same result in every run.
bool is_allowed(const Descriptor& engine, Precision precision) {
  const auto notes =
      engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                 std::vector<cudnnBackendNumericalNote_t>(CUDNN_NUMERICAL_NOTE_TYPE_COUNT));
  return std::none_of(notes.begin(), notes.end(), [&](cudnnBackendNumericalNote_t note) {
    switch (note) {
      case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return precision == Precision::f32;
      case CUDNN_NUMERICAL_NOTE_WINOGRAD:
      case CUDNN_NUMERICAL_NOTE_FFT:
      case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
      case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
      case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC: return true;
      default: return false;
    }
  });
}

Launch launch_of(const Descriptor& plan) {
  return [plan](Queue& queue, std::span<const Address> arguments) {
    std::vector<int64_t> ids;
    std::vector<void*> pointers;
    for (const Address& argument : arguments.first(arguments.size() - 1)) {
      ids.push_back(std::ssize(ids));
      pointers.push_back(pointer(argument));
    }
    const Descriptor pack =
        Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .numbers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
            .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, pointer(arguments.back()))
            .finalize();
    const auto handle = borrow_handle();
    check(cudnnSetStream(handle.get(), stream_of(queue)));
    check(cudnnBackendExecute(handle.get(), plan.raw(), pack.raw()));
  };
}

// The allowed engine that cuDNN's heuristics put in place `rank`.
std::optional<Routine> build(const Convolution& convolution, Precision precision, int rank) {
  constexpr size_t kMostConfigurations = 64;
  const auto handle = borrow_handle();
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.parts(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations(convolution))
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle.get());
  if (!graph.try_finalize()) return std::nullopt;
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A);
  if (!heuristics.try_finalize()) return std::nullopt;

  for (const Descriptor& configuration :
       heuristics.get_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                            kMostConfigurations)) {
    const Descriptor engine =
        configuration.get_parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
            .at(0);
    if (!is_allowed(engine, precision) || rank-- > 0) continue;
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle.get())
        .part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
    if (!plan.try_finalize()) break;
    const size_t scratch_bytes = plan.get_number(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
    if (scratch_bytes > kMaxScratch) break;
    return Routine{
        fmt::format("cudnn engine {}", engine.get_number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)),
        [graph, launch = launch_of(plan)](Queue& queue, std::span<const Address> at) {
          launch(queue, at);
        },
        scratch_bytes};
  }
  return std::nullopt;
}

}  // namespace

bool suits_libraries(const Convolution& convolution) {
  const auto suits = [&](const View& view) {
    return view.dtype == convolution.input(kData).dtype &&
           row_pitch(view, 1) * size_of(view.dtype) % kVectorBytes == 0;
  };
  if (convolution.is_weight_gradient()) return convolution.aligned && suits(convolution.input(1));
  const Activation::Kind last = convolution.parts()[0].activation.kind;
  return convolution.aligned && convolution.parts().size() == 1 &&
         suits(convolution.task.outputs[0]) &&
         (!convolution.has_residual() || suits(convolution.input(kResidual))) &&
         (last == Activation::Kind::identity || last == Activation::Kind::relu);
}

void add_cudnn(std::vector<Candidate>& candidates, const Convolution& convolution,
               Precision precision) {
  if (!suits_libraries(convolution)) return;
  for (int rank = 0; rank < kTried; ++rank) {
    candidates.push_back(
        {fmt::format("cudnn {}", rank), [=] { return build(convolution, precision, rank); }});
  }
}

// cuDNN gives the gradient channels-last, and in the type of the activations.
void add_cudnn_gradient(std::vector<Candidate>& candidates, const Convolution& convolution,
                        Precision precision, Device& device) {
  if (!suits_libraries(convolution)) return;
  const View& wanted = convolution.task.outputs[0];
  const View given = channels_last_view({storage_type(precision), wanted.shape}, wanted.shape[1]);
  Convolution inner = convolution;
  inner.task.outputs = {given};
  const auto candidate = [=, &device](int rank) -> std::optional<Routine> {
    std::optional<Routine> routine = build(inner, precision, rank);
    if (!routine || same_layout(given, wanted)) return routine;
    return through_scratch(*routine, given.byte_size(),
                           device.compile(generate_copy(given, wanted, true)));
  };
  for (int rank = 0; rank < kTried; ++rank) {
    candidates.push_back({fmt::format("cudnn {}", rank), [=] { return candidate(rank); }});
  }
}

std::string cudnn_version() {
  const size_t version = cudnnGetVersion();
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace lamina::gpu::cuda
