#include "optimizer/optimizer.h"

#include <cmath>
#include <numeric>

#include "core/error.h"
#include "core/replace_file.h"
#include "formats/onnx/writer.h"
#include "image/companions.h"
#include "image/labels.h"
#include "optimizer/calibration_set.h"
#include "optimizer/check.h"
#include "passes/quantized.h"
#include "profile/rows.h"
#include "runtime/session.h"
#include "runtime/shapes.h"

namespace lamina::optimizer {
namespace {

void check_options(const LoadOptions& load, const Options& options) {
  if (options.output.extension() != ".onnx") {
    fail("the output is {}, expected a name that ends in .onnx", options.output.string());
  }
  check_replaceable(options.output);
  if (load.precision != "f32")
    fail("--precision is chosen when a model runs; to store less, give --quantize");
  if (options.mode == Mode::int8 && !options.calibration) {
    fail("--quantize int8 needs --calibrate DIR, a folder of about a hundred typical pictures");
  }
  if (!options.mode && (options.calibration || options.max_error))
    fail("--calibrate and --max-error need --quantize");
  if (options.max_error && !options.calibration)
    fail("--max-error needs --calibrate DIR, on which to measure it");
}

bool has_free_size(const TensorInfo& input) {
  return input.shape.size() > 1 &&
         std::count(input.shape.begin() + 1, input.shape.end(), kFreeDim) > 0;
}

// The first axis of a picture's height and width.
std::optional<size_t> height_axis(const NetworkInfo& network, const Shape& shape) {
  if (shape.size() != 4) return std::nullopt;
  const bool channels_last =
      shape[3] != kFreeDim && (shape[1] == kFreeDim || network.format == "tensorflow");
  return channels_last ? 1 : 2;
}

// The least time of each step over a few runs.
std::vector<LayerRecord> timed_rows(const Subject& model, const Sample& sample) {
  constexpr int kRuns = 5;
  const Plan plan(model.graph, model.backend);
  plan.load();
  std::vector<LayerRecord> rows = rows_by_step(plan.layers(), plan.steps()).records;
  std::vector<Tensor> outputs;
  for (const TensorInfo& output : plan.outputs())
    outputs.push_back(Tensor::uninitialized({output.dtype, output.shape}));
  std::vector<double> times(rows.size());
  for (int run = 0; run < kRuns; ++run) {
    plan.run(sample, outputs, times);
    for (size_t row = 0; row < rows.size(); ++row) {
      std::optional<double>& least = rows[row].timing.time_ms;
      least = std::min(least.value_or(times[row]), times[row]);
    }
  }
  return rows;
}

class Job {
 public:
  Job(const std::string& model, const LoadOptions& load, const Options& options)
      : load_(load),
        options_(options),
        backend_(backend_for(load)),
        network_(open_network(model, {load.weights, load.inputs, load.outputs})),
        given_(apply_options(network_->info().inputs, load)) {
    if (options.calibration) calibration_.emplace(*options.calibration);
  }

  Result run() && {
    check_destination();
    describe_pictures();
    take_size_from_calibration();
    std::string bytes = write_floats();
    if (options_.mode) bytes = write_quantized(*options_.mode);
    replace_file(options_.output, bytes);
    result_.bytes = std::ssize(bytes);
    return std::move(result_);
  }

 private:
  void check_destination() const {
    std::error_code absent;
    if (!options_.overwrite && equivalent(network_->info().path, options_.output, absent)) {
      fail("{} is the model itself; give another name, or --overwrite", options_.output.string());
    }
  }

  // What `run` would find beside the original goes into the file, unless a cut has made it untrue.
  void describe_pictures() {
    const NetworkInfo& info = network_->info();
    std::vector<std::string> labels;
    if (options_.labels) {
      labels = read_labels(*options_.labels);
    } else if (load_.outputs.empty()) {
      labels = read_companion_labels(info);
    }
    const bool is_asked = options_.preprocess != PreprocessOptions{};
    std::optional<Recipe> recipe;
    try {
      if (!given_.empty() && (is_asked || load_.inputs.empty())) {
        recipe = Preprocessor(info, given_[0], options_.preprocess).recipe();
      }
    } catch (const Error&) {
      if (is_asked) throw;  // otherwise the model takes no pictures, or does not say how
    }
    if (recipe) result_.preprocessing = describe(*recipe);
    if (const auto extent = recipe ? recipe->extent() : std::nullopt)
      size_ = {extent->height, extent->width};
    result_.labels = labels.size();
    file_ = {.name = info.name, .metadata = companion_metadata(recipe, labels)};
  }

  // Tensors are not resized, so a free height and width are calibrated at theirs.
  void take_size_from_calibration() {
    const auto item = calibration_ ? calibration_->tensor_shape() : std::nullopt;
    if (!item || given_.size() != 1) return;
    const Shape input = wanted_inputs()[0].shape;
    if (item->size() + 1 < input.size()) return;
    std::vector<int64_t> sizes;
    for (size_t axis = 1; axis < input.size(); ++axis) {  // the file may lack the batch axis
      if (input[axis] == kFreeDim) sizes.push_back((*item)[item->size() + axis - input.size()]);
    }
    if (!sizes.empty()) size_ = {sizes.front(), sizes.back()};
  }

  // The inputs as the file is to declare them. Caffe's batch is only a default.
  std::vector<TensorInfo> wanted_inputs() {
    const NetworkInfo& info = network_->info();
    const bool has_default_batch =
        (info.format == "caffe" || info.path.empty()) && !load_.batch && load_.shapes.empty();
    std::vector<TensorInfo> inputs = with_channels(*network_, given_);
    for (TensorInfo& input : inputs) {
      Shape& shape = input.shape;
      const bool has_batch =
          shape.size() > 1 && given_[0].shape.size() > 1 && shape[0] == given_[0].shape[0];
      if (has_batch && (has_default_batch || options_.free_batch)) shape[0] = kFreeDim;
      if (const auto axis = height_axis(info, shape); axis && options_.free_size) {
        if (shape[*axis] != kFreeDim) size_ = {shape[*axis], shape[*axis + 1]};
        shape[*axis] = shape[*axis + 1] = kFreeDim;
      }
    }
    return inputs;
  }

  void check_weights(const ImportedGraph& imported) {
    if (imported.seeded_layers.empty()) return;
    const NetworkInfo& info = network_->info();
    if (info.path.empty()) {
      result_.warnings.push_back(
          fmt::format("zoo:{} has seeded weights, so the file is fit for timing only", info.name));
      return;
    }
    fail("{} has no trained weights for layer '{}'; {}", info.path.string(),
         imported.seeded_layers[0],
         info.absent_data.empty() ? "pass them with --weights FILE"
                                  : "put " + info.absent_data + " beside it");
  }

  std::string write_floats_for(const std::vector<TensorInfo>& inputs) {
    family_ = build_family(*network_, inputs, size_);
    file_.resized = family_.resized;
    std::string bytes = onnx::serialize(family_.graph, file_);
    result_.copy_error = check_copy(*reopen(bytes, options_.output), *network_, family_, backend_);
    result_.inputs = inputs;
    result_.source_layers = family_.graph.layers.size();
    result_.nodes = family_.graph.nodes.size();
    return bytes;
  }

  // A batch that cannot stay free has a default to fall back on. A height and width have none.
  std::string write_floats() {
    std::vector<TensorInfo> inputs = wanted_inputs();
    std::vector<TensorInfo> one_batch = inputs;
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (!inputs[index].shape.empty())
        one_batch[index].shape[0] = std::max<int64_t>(given_[index].shape[0], 1);
    }
    check_weights(build_graph(*network_, first_shapes(*network_, one_batch, size_)));
    std::string reason;
    try {
      return write_floats_for(inputs);
    } catch (const Error& error) {
      reason = error.what();
    }
    try {
      if (options_.free_batch || format_tensors(inputs) == format_tensors(one_batch))
        throw Error(reason);
      std::string bytes = write_floats_for(one_batch);
      result_.warnings.push_back("the batch is fixed, since at another size: " + reason);
      return bytes;
    } catch (const Error& error) {
      const auto free = std::find_if(inputs.begin(), inputs.end(), has_free_size);
      if (free == inputs.end()) throw;
      fail("{}; if the free size of input '{}' is the cause, fix it with --shape", error.what(),
           free->name);
    }
  }

  // The fewest layers that must stay in float32, taking the most sensitive first.
  std::vector<size_t> layers_to_keep(const Quantizer& quantizer, const Subject& truth,
                                     std::span<const Sample> samples, double max_error) const {
    const std::vector<size_t> layers = quantizer.layers();
    const auto is_enough = [&](std::span<const size_t> kept) {
      return largest_error({quantizer.apply(truth.graph, kept), backend_}, truth, samples) <=
             max_error;
    };
    if (is_enough({})) return {};
    const std::vector<double> errors = quantizer.own_errors(samples);
    std::vector<size_t> order(layers.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](size_t a, size_t b) { return errors[a] > errors[b]; });
    for (size_t& entry : order) entry = layers[entry];
    size_t too_few = 0;
    size_t enough = order.size();
    while (enough - too_few > 1) {
      const size_t count = std::midpoint(too_few, enough);
      (is_enough(std::span(order).first(count)) ? enough : too_few) = count;
    }
    order.resize(enough);
    return order;
  }

  std::string write_quantized(Mode mode) {
    constexpr double kWorrying = 0.25;
    const Subject truth{family_.graph, backend_};
    if (is_quantized(truth.graph)) fail("{} is quantised already", network_->info().name);
    if (calibration_) calibration_->fit(network_->info(), truth.graph, options_.preprocess);
    const std::vector<Sample> samples =
        calibration_ ? calibration_->few() : std::vector<Sample>{seeded_sample(truth.graph)};
    const Quantizer quantizer(truth, mode,
                              [&](const auto& visit) { calibration_.value().for_each(visit); });
    if (quantizer.layers().empty())
      fail("{} has no convolution or dense layer to quantise", network_->info().name);
    std::vector<size_t> kept;
    if (options_.max_error) kept = layers_to_keep(quantizer, truth, samples, *options_.max_error);

    const Subject model{quantizer.apply(truth.graph, kept), backend_};
    for (Graph& graph : file_.resized) graph = quantizer.apply(graph, kept);
    std::string bytes = onnx::serialize(model.graph, file_);
    Shapes shapes;
    for (const Tensor& tensor : samples[0]) shapes.push_back(tensor.shape());
    const Subject written{build_graph(*reopen(bytes, options_.output), shapes).graph, backend_};

    Result::Cost& cost = result_.cost.emplace();
    cost = {.files = calibration_ ? calibration_->size() : 0,
            .quantized_layers = quantizer.layers().size() - kept.size(),
            .error = largest_error(written, truth, samples),
            .batch = shapes.empty() || shapes[0].empty() ? 1 : shapes[0][0],
            .rows = timed_rows(model, samples[0])};
    if (!std::isfinite(cost.error))
      fail("the quantised model's outputs are not finite where the original's are");
    if (cost.error > kWorrying && calibration_) {
      result_.warnings.push_back(fmt::format(
          "the outputs are off by {:.0f}%; --max-error keeps the most sensitive layers in float32",
          100 * cost.error));
    }
    add_row_errors(cost.rows, model, truth, Match::layers, samples);
    for (const size_t index : kept) {
      const std::vector<LayerId>& layers = truth.graph.nodes[index].layers;
      cost.float_layers.push_back(layers.empty() ? "?" : truth.graph.layers[layers[0]].name);
    }
    return bytes;
  }

  const LoadOptions& load_;
  const Options& options_;
  std::shared_ptr<Backend> backend_;
  std::unique_ptr<Network> network_;
  std::vector<TensorInfo> given_;  // the inputs with the load options applied
  std::optional<CalibrationSet> calibration_;
  std::optional<Pair> size_;  // the usual height and width, if known
  onnx::WriteOptions file_;
  Family family_;
  Result result_;
};

}  // namespace

Result optimize_model(const std::string& model, const LoadOptions& load, const Options& options) {
  check_options(load, options);
  return Job(model, load, options).run();
}

}  // namespace lamina::optimizer
