// Creating and deleting services.
#include "core/mapped_file.h"
#include "core/text.h"
#include "formats/zoo/zoo.h"
#include "serve/deepdetect/api.h"
#include "serve/deepdetect/envelope.h"

namespace lamina::serve {
namespace {

namespace fs = std::filesystem;

std::pair<Library, Repository::Format> parse_library(const std::string& name) {
  using Format = Repository::Format;
  if (name == "caffe") return {Library::caffe, Format::caffe};
  if (name == "tensorflow" || name == "tf") return {Library::tensorflow, Format::tensorflow};
  if (name == "onnx") return {Library::own, Format::onnx};
  throw Fault(404, 1000, "mllib is not caffe, tensorflow or onnx");
}

// DeepDetect's "resnet_50" is the zoo's "resnet50".
std::string zoo_template(std::string name) {
  if (name.starts_with("resnet_") || name.starts_with("vgg_")) std::erase(name, '_');
  const auto definition =
      with_context("parameters.mllib.template", [&] { return zoo::definition(name); });
  if (const auto* prototxt = std::get_if<std::string>(&definition)) return *prototxt;
  fail("the template {} is not a Caffe network", name);
}

// Clients name the folder of DeepDetect's own installation, which is seldom there.
std::string read_template(const Root& root, const std::string& folder, const std::string& name) {
  const std::optional<fs::path> own = root.find(fmt::format("{}/{}/deploy.prototxt", folder, name));
  return own && exists(*own) ? std::string(MappedFile::open(*own)->bytes()) : zoo_template(name);
}

// The last layer with a num_output gets the classes. Under a new name, it takes no old weights.
std::string with_head(std::string prototxt, int64_t classes, bool is_renamed) {
  constexpr std::string_view kDigits = "0123456789";
  const size_t first = prototxt.find_first_of(kDigits, prototxt.rfind("num_output"));
  const size_t name =
      prototxt.find_first_of("\"'", prototxt.find("name", prototxt.rfind("layer", first)));
  if (first == prototxt.npos || name > first)
    fail("the template has no named layer with a num_output");
  prototxt.replace(first, prototxt.find_first_not_of(kDigits, first) - first,
                   std::to_string(classes));
  return is_renamed ? prototxt.insert(prototxt.find(prototxt[name], name + 1), "_ftune") : prototxt;
}

// A bare name is that of a file in the repository.
fs::path take_file(Fields& fields, std::string_view key, const Root& root,
                   const fs::path& repository) {
  std::string name;
  if (!fields.take(key, name) || name.empty()) return {};
  return with_context(key, [&] {
    const bool is_bare = name.find('/') == name.npos;
    if (is_bare && exists(root.resolve((repository / name).string()))) return repository / name;
    if (!is_regular_file(root.resolve(name))) fail("there is no file {}", name);
    return (root.folder() / name).lexically_normal();  // a link's own name tells its format
  });
}

Setup take_setup(Fields& fields, const Context& context) {
  Setup setup{.description = fields.take_or<std::string>("description", ""),
              .mllib = fields.need<std::string>("mllib"),
              .parameters_json = dump(fields.rest().value("parameters", Json::object())),
              .load = context.options.load};
  setup.load.weights.reset();
  setup.load.shapes.clear();
  setup.load.inputs = fields.take_or<std::vector<std::string>>("parameters.mllib.inputlayer", {});
  setup.load.outputs = fields.take_or<std::vector<std::string>>("parameters.mllib.outputlayer", {});
  const auto [library, format] = parse_library(setup.mllib);
  const auto type = fields.take_or<std::string>("type", "supervised");
  if (type != "supervised" && type != "unsupervised")
    fail("type: expected supervised or unsupervised");
  if (!fields.rest().contains("/parameters/input/connector"_json_pointer))
    fields.need<Json>("parameters.input.connector");

  Parameters& parameters = setup.parameters;
  parameters.input.library = library;
  parameters.unsupervised = type == "unsupervised";
  take_for_creation(fields, parameters);
  if (library == Library::caffe && !parameters.classes)
    fail("parameters.mllib.nclasses is missing");
  if (parameters.gpu && setup.load.device == "cpu") {
    setup.load.device = "cuda";
    with_context("parameters.mllib.gpu", [&] { backend_for(setup.load); });
  }

  const Root& root = context.root;
  const auto repository = fields.need<std::string>("model.repository");
  const fs::path folder =
      with_context("model.repository", [&] { return root.resolve(repository); });
  setup.repository.emplace(root, folder, format,
                           ModelFiles{.model = take_file(fields, "model.def", root, folder),
                                      .weights = take_file(fields, "model.weights", root, folder),
                                      .labels = take_file(fields, "model.corresp", root, folder),
                                      .solver = take_file(fields, "model.solver", root, folder)});
  return setup;
}

// Empty if none is named.
std::string take_template(Fields& fields, const Root& root, const Parameters& parameters) {
  const auto folder = fields.take_or<std::string>("model.templates", "templates/caffe");
  const auto name = fields.take_or<std::string>("parameters.mllib.template", "");
  if (name.empty()) return {};
  if (parameters.input.library != Library::caffe)
    fail("parameters.mllib.template needs mllib 'caffe'");
  return with_head(read_template(root, folder, name), parameters.classes.value_or(0),
                   parameters.finetuning);
}

void check_clearable(const Context& context, const Service& service) {
  const std::optional<Repository>& repository = service.setup().repository;
  if (!repository) fail("clear: the service comes from the command line, and has no repository");
  if (repository->folder() == context.root.folder())
    fail("clear: the repository is the server's root");
  for (const auto& other : context.services.all()) {
    const std::optional<Repository>& theirs = other->setup().repository;
    const bool is_shared =
        theirs ? is_within(theirs->folder(), repository->folder())
               : is_within(fs::weakly_canonical(other->setup().files.model), repository->folder());
    if (other.get() != &service && is_shared)
      fail("clear: service '{}' uses the repository too", other->setup().name);
  }
}

}  // namespace

http::Response create_service(Context& context, const http::Request& request) {
  const std::string name = lower_case(request.path[1]);
  const std::lock_guard lock(context.services.changing);
  context.services.check_new(name);
  Fields fields(parse_object(request.body));
  Setup setup = take_setup(fields, context);
  setup.name = name;
  const std::string prototxt = take_template(fields, context.root, setup.parameters);
  const bool may_create = fields.take_or("model.create_repository", false);
  fields.finish();

  const Repository repository = setup.repository.value();
  if (std::error_code ignored; may_create) create_directories(repository.folder(), ignored);
  if (!is_directory(repository.folder()))
    fail("model.repository: there is no folder {}", repository.folder().string());
  if (!prototxt.empty()) repository.add_definition(prototxt);
  const auto service = std::make_shared<Service>(std::move(setup), context.options.queue);
  if (service->has_weights()) service->model(service->setup().parameters.extract_layer);
  repository.record("config.json", request.body);
  context.services.add(service);
  return envelope(201);
}

http::Response delete_service(Context& context, const http::Request& request) {
  Fields query = Fields::of_query(request);
  const auto clear = query.take_or<std::string>("clear", "mem");
  query.finish();
  const bool removes_files = clear == "lib" || clear == "full" || clear == "dir";
  if (!removes_files && clear != "mem")
    fail("clear is '{:.40}', expected mem, lib, full or dir", clear);
  const std::lock_guard lock(context.services.changing);
  const std::shared_ptr<Service> service = context.services.get(request.path[1]);
  if (removes_files) check_clearable(context, *service);
  service->trainer().close();
  service->trainer().wait();
  context.services.remove(*service);
  if (removes_files) service->setup().repository.value().clear(clear);
  return envelope(200);
}

}  // namespace lamina::serve
