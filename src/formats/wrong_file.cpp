#include "formats/wrong_file.h"

#include <algorithm>
#include <array>
#include <span>

#include "core/ending.h"
#include "core/error.h"
#include "core/mapped_file.h"

namespace lamina {
namespace {

using std::filesystem::path;

struct Kind {
  std::array<std::string_view, 4> marks;  // endings, or first bytes
  std::string_view what;
  std::string_view remedy;
};

constexpr std::string_view kFromOriginal = "export the model that it was made from to ONNX";

constexpr std::array kByEnding{
    Kind{{".pt", ".pth", ".pt2", ".safetensors"},
         "a PyTorch model or its weights",
         "load it in PyTorch, and export it with torch.onnx.export(model, example, 'model.onnx')"},
    Kind{{".h5", ".hdf5", ".keras"},
         "a Keras model or its weights",
         "load it in Keras, and export it with model.export('model.onnx', format='onnx')"},
    Kind{{".tflite"},
         "a TensorFlow Lite model",
         "convert it with `python -m tf2onnx.convert --tflite FILE --output model.onnx`"},
    Kind{{".ckpt", ".meta", ".index"},
         "a checkpoint of training",
         "restore it in its framework, and export the model to ONNX"},
    Kind{{".solverstate"},
         "a Caffe solver's state",
         "give the .caffemodel that was saved with it, or continue with `lamina train --resume`"},
    Kind{{".engine", ".plan", ".trt"}, "a TensorRT engine", kFromOriginal},
    Kind{{".mlmodel"}, "a Core ML model", kFromOriginal},
};

constexpr std::array kByStart{
    Kind{{"PK\x03\x04"},
         "a ZIP archive, such as torch.save and Keras write",
         "unpack it, or export the model to ONNX"},
    Kind{{"\x1f\x8b"}, "compressed with gzip", "unpack it"},
    Kind{{"\x89HDF"}, "an HDF5 file", "save it as a .caffemodel, or export the model to ONNX"},
    Kind{{"<!DOCTYPE html", "<!doctype html", "<html"},
         "a web page",
         "download the raw file that the page links to"},
};

template <class Matches>
void refuse_kinds(const path& file, std::span<const Kind> kinds, const Matches& matches) {
  const auto is_mark = [&](std::string_view mark) { return !mark.empty() && matches(mark); };
  for (const Kind& kind : kinds) {
    if (std::ranges::none_of(kind.marks, is_mark)) continue;
    fail("{} is {}: {}", file.string(), kind.what, kind.remedy);
  }
}

[[noreturn]] void refuse_folder(const path& folder) {
  std::error_code ignored;
  if (exists(folder / "saved_model.pb", ignored) || exists(folder / "saved_model.pbtxt", ignored)) {
    fail(
        "{} is a TensorFlow SavedModel: freeze it with convert_variables_to_constants_v2, or "
        "convert it with `python -m tf2onnx.convert --saved-model FOLDER --output model.onnx`",
        folder.string());
  }
  fail("{} is a folder: give the file in it", folder.string());
}

void refuse_wrong_file(const path& file) {
  std::error_code ignored;
  if (is_directory(file, ignored)) refuse_folder(file);
  if (!exists(file, ignored)) return;
  const auto mapped = MappedFile::open(file);
  std::string_view start = mapped->bytes().substr(0, 4096);
  if (start.empty()) fail("{} is empty", file.string());
  // Some projects end Caffe's text files in .pt, and Caffe's own HDF5 is not from Keras.
  if (start.find('\0') != start.npos && ending_of(file.stem()) != ".caffemodel") {
    refuse_kinds(file, kByEnding, [&](std::string_view mark) { return ending_of(file) == mark; });
  }
  start.remove_prefix(std::min(start.find_first_not_of(" \r\n"), start.size()));
  refuse_kinds(file, kByStart, [&](std::string_view mark) { return start.starts_with(mark); });
}

}  // namespace

void refuse_wrong_files(const path& model, const std::optional<path>& weights) {
  if (weights && ending_of(*weights) == ".prototxt") {
    if (ending_of(model) == ".caffemodel") {
      fail("the files are swapped: give {} as the model, with --weights {}", weights->string(),
           model.string());
    }
    fail("{} is a network definition, but --weights takes a .caffemodel", weights->string());
  }
  refuse_wrong_file(model);
  if (weights) refuse_wrong_file(*weights);
}

}  // namespace lamina
