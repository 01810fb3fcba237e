#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "core/clock.h"
#include "core/error.h"
#include "profile/export.h"
#include "profile/html.h"
#include "profile/precision.h"
#include "profile/profiler.h"
#include "profile/report.h"
#include "profile/text.h"

namespace lamina::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using std::filesystem::path;
using Names = std::optional<std::vector<std::string>>;

template <class Body>
auto without_gil(const Body& body) {
  const nb::gil_scoped_release released;
  return body();
}

void bind_error(nb::module_& module) {
  PyObject* type = PyErr_NewExceptionWithDoc(
      "lamina.Error", "Anything that Lamina refuses, with the cause.", nullptr, nullptr);
  module.attr("Error") = nb::steal(type);
  const auto translate = [](const std::exception_ptr& thrown, void* python_type) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      // A message may quote bytes of a damaged file, and Python takes only valid UTF-8.
      PyErr_SetString(static_cast<PyObject*>(python_type), printable(error.what()).c_str());
    }
  };
  nb::register_exception_translator(translate, type);
}

nb::tuple shape_of(const TensorInfo& info) {
  nb::list dims;
  for (const int64_t dim : info.shape) dims.append(dim == kFreeDim ? nb::none() : nb::cast(dim));
  return nb::tuple(dims);
}

void bind_tensor_info(nb::module_& module) {
  nb::class_<TensorInfo>(module, "TensorInfo", "An input or output of a model.")
      .def_ro("name", &TensorInfo::name)
      .def_prop_ro("shape", shape_of, "None stands for a dimension that each run settles.")
      .def_prop_ro(
          "dtype",
          [](const TensorInfo& info) {
            const std::string name(to_string(info.dtype == DType::bf16 ? DType::f32 : info.dtype));
            return nb::module_::import_("numpy").attr("dtype")(name);
          })
      .def("__repr__", [](const TensorInfo& info) {
        return nb::str("TensorInfo(name={!r}, shape={}, dtype={})")
            .format(info.name, shape_of(info), std::string(to_string(info.dtype)));
      });
}

void bind_profile(nb::module_& module) {
  nb::class_<Profile>(module, "Profile", "The time and memory of every layer.")
      .def(
          "to_dict",
          [](const Profile& self) {
            return nb::module_::import_("json").attr("loads")(to_json(self));
          },
          "The record that `lamina profile --json` prints.")
      .def(
          "save", [](const Profile& self, const path& file) { save(self, file); }, "path"_a,
          "Writes the form that the file's ending names.")
      .def("__repr__", [](const Profile& self) { return to_text(self); })
      .def("_repr_html_", [](const Profile& self) { return notebook_html(self); });
}

nb::dict run_model(const Model& model, nb::handle inputs) {
  const TensorMap tensors = to_tensors(inputs);
  return to_arrays(without_gil([&] { return model.session().run_in_order(tensors); }));
}

nb::dict model_gradients(const Model& model, nb::handle inputs, nb::handle output_gradients) {
  const TensorMap tensors = to_tensors(inputs);
  const TensorMap given = to_tensors(output_gradients);
  const TensorMap gradients = without_gil([&] { return model.gradients(tensors, given); });
  return to_arrays({gradients.begin(), gradients.end()});
}

// Lets Ctrl-C through. It seldom asks, since waiting for the GIL would disturb the timing.
std::function<void()> signal_checker() {
  return [last = Clock::now()]() mutable {
    if (Clock::now() - last < std::chrono::milliseconds(200)) return;
    const nb::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    last = Clock::now();
  };
}

Profile profile_model(const Model& model, nb::handle inputs, std::optional<int64_t> runs, bool fuse,
                      bool backward) {
  const TensorMap tensors = inputs.is_none() ? TensorMap{} : to_tensors(inputs);
  const ProfileOptions options{
      .fuse = fuse, .backward = backward, .runs = runs, .before_run = signal_checker()};
  return without_gil([&] {
    Profile result = profile(model.session(), tensors, options);
    add_errors(result, model.session(), tensors);
    return result;
  });
}

Model load_model(const path& model, const std::optional<path>& weights, const std::string& device,
                 const std::string& precision, std::optional<int> threads, const Names& inputs,
                 const Names& outputs, std::optional<int64_t> batch,
                 const std::optional<InputShapes>& shapes, const std::string& algorithms) {
  if (threads && *threads < 1) fail("threads is {}, expected None or at least 1", *threads);
  const LoadOptions options{.weights = weights,
                            .device = device,
                            .precision = precision,
                            .algorithms = algorithms,
                            .threads = threads.value_or(0),
                            .batch = batch,
                            .shapes = shapes.value_or(InputShapes{}),
                            .inputs = inputs.value_or(Names::value_type{}),
                            .outputs = outputs.value_or(Names::value_type{})};
  return without_gil([&] { return Model::load(model.string(), options); });
}

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model", "A loaded network. Any number of threads may run it at once.")
      .def_prop_ro("inputs", &Model::inputs)
      .def_prop_ro("outputs", &Model::outputs)
      .def("run", run_model, "inputs"_a, "Takes {input name: array}, gives {output name: array}.")
      .def("gradients", model_gradients, "inputs"_a, "output_gradients"_a,
           "Also takes {output name: its gradient}, and gives {input or parameter name: gradient}.")
      .def("profile", profile_model, "inputs"_a = nb::none(), nb::kw_only(), "runs"_a = nb::none(),
           "fuse"_a = true, "backward"_a = false,
           "Times every layer. Inputs that are not given get seeded values.");
  module.def("load", load_model, "path"_a, "weights"_a = nb::none(), nb::kw_only(),
             "device"_a = "cpu", "precision"_a = "f32", "threads"_a = nb::none(),
             "inputs"_a = nb::none(), "outputs"_a = nb::none(), "batch"_a = nb::none(),
             "shapes"_a = nb::none(), "algorithms"_a = "auto",
             "Opens an .onnx, .prototxt, .pb or .pbtxt file, or 'zoo:NAME'.");
}

}  // namespace
}  // namespace lamina::python

NB_MODULE(_lamina, module) {  // NOLINT(performance-unnecessary-value-param)
  module.attr("__version__") = LAMINA_VERSION;
  lamina::python::bind_error(module);
  lamina::python::bind_tensor_info(module);
  lamina::python::bind_profile(module);
  lamina::python::bind_model(module);
}
