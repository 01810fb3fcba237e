#include "formats/network.h"

#include "core/ending.h"
#include "core/error.h"
#include "core/mapped_file.h"
#include "core/suggest.h"
#include "formats/caffe/network.h"
#include "formats/onnx/network.h"
#include "formats/tensorflow/network.h"
#include "formats/tensorflow/reader.h"
#include "formats/wrong_file.h"
#include "formats/zoo/zoo.h"

namespace lamina {
namespace {

using std::filesystem::path;

constexpr std::string_view kZooPrefix = "zoo:";

std::unique_ptr<Network> open_caffe(std::string_view prototxt, NetworkInfo origin,
                                    OpenOptions options) {
  if (!options.weights && !origin.path.empty()) {
    const path beside = path(origin.path).replace_extension(".caffemodel");
    std::error_code ignored;
    if (exists(symlink_status(beside, ignored))) options.weights = beside;
  }
  refuse_wrong_files({}, options.weights);
  origin.weights = options.weights.value_or(path());
  return caffe::open(prototxt, std::move(origin), options);
}

std::unique_ptr<Network> open_tensorflow(const path& file, const OpenOptions& options) {
  const std::shared_ptr<const MappedFile> content = MappedFile::open(file);
  tensorflow::Definition graph = with_context(file.string(), [&] {
    return ending_of(file) == ".pb" ? tensorflow::read_binary(*content)
                                    : tensorflow::read_text(content->bytes());
  });
  return tensorflow::open(std::move(graph),
                          {.name = file.stem().string(), .format = "tensorflow", .path = file},
                          options);
}

std::unique_ptr<Network> open_built_in(const std::string& name, const OpenOptions& options) {
  auto definition = zoo::definition(name);
  NetworkInfo origin{.name = name, .format = "zoo"};
  if (const auto* prototxt = std::get_if<std::string>(&definition)) {
    return open_caffe(*prototxt, std::move(origin), options);
  }
  if (options.weights) {
    fail("the weights of zoo:{} come in a frozen graph: give that .pb file as the model", name);
  }
  origin.format = "tensorflow";  // for its layout, and for where its weights come from
  return tensorflow::open(std::get<tensorflow::Definition>(std::move(definition)),
                          std::move(origin), options);
}

}  // namespace

std::unique_ptr<Network> open_network(const std::string& model, const OpenOptions& options) {
  if (model.starts_with(kZooPrefix)) return open_built_in(model.substr(kZooPrefix.size()), options);
  const path file = model;
  refuse_wrong_files(file, options.weights);
  const std::string kind = ending_of(file);
  if (kind == ".prototxt") {
    return open_caffe(MappedFile::open(file)->bytes(),
                      {.name = file.stem().string(), .format = "caffe", .path = file}, options);
  }
  const bool is_tensorflow = kind == ".pb" || kind == ".pbtxt";
  if (options.weights && (is_tensorflow || kind == ".onnx")) {
    fail("{} holds its own weights; --weights is for Caffe networks", model);
  }
  if (is_tensorflow) return open_tensorflow(file, options);
  if (kind == ".onnx") return onnx::open(file, options);
  if (kind == ".caffemodel") {
    const path definition = path(file).replace_extension(".prototxt");
    if (std::error_code ignored; options.weights || !exists(definition, ignored)) {
      fail("{0} holds weights: give the network's .prototxt as the model, with --weights {0}",
           model);
    }
    return open_network(definition, {file, options.inputs, options.outputs});
  }
  const std::string built_in = std::string(kZooPrefix) + model;
  std::error_code ignored;
  fail("'{}' is not a model: expected an .onnx, .prototxt, .pb or .pbtxt file, or zoo:NAME{}",
       model,
       exists(file, ignored) ? ". Rename a Caffe definition, and export any other model to ONNX"
                             : did_you_mean(built_in, zoo::names()));
}

}  // namespace lamina
