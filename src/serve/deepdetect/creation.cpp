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
std::optional<fs::path> template_file(const Root& root, const fs::path& path) {
  const std::optional<fs::path> own = root.find(path.string());
  return own && exists(*own) ? std::optional(path) : std::nullopt;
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
  if (library != Library::caffe) fields.allow_only("model.def", "");
  setup.load = on_device(setup.load, parameters);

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

struct Template {
  std::string network;
  std::optional<fs::path> solver;
};

std::optional<Template> take_template(Fields& fields, const Root& root,
                                      const Parameters& parameters) {
  const fs::path folder = fields.take_or<std::string>("model.templates", "templates/caffe");
  const auto name = fields.take_or<std::string>("parameters.mllib.template", "");
  if (name.empty()) return std::nullopt;
  if (parameters.input.library != Library::caffe)
    fail("parameters.mllib.template needs mllib 'caffe'");
  const auto own = template_file(root, folder / name / "deploy.prototxt");
  return Template{with_head(own ? std::string(MappedFile::open(*own)->bytes()) : zoo_template(name),
                            parameters.classes.value_or(0), parameters.finetuning),
                  template_file(root, folder / name / (name + "_solver.prototxt"))};
}

// A template that does not load is taken back, so that it is not in the way of the next try.
std::shared_ptr<Service> start_service(Setup setup, const std::optional<Template>& pattern,
                                       int queue) {
  const Repository repository = setup.repository.value();
  const auto written = pattern ? repository.add_definition(pattern->network) : std::nullopt;
  try {
    setup.parameters.input.mean_picture = repository.scan(Repository::Weights::newest).mean;
    auto service = std::make_shared<Service>(std::move(setup), queue);
    if (service->has_weights()) service->model();
    if (pattern && pattern->solver) repository.add_solver(*pattern->solver);
    return service;
  } catch (const std::exception&) {
    if (written) fs::remove(*written);
    throw;
  }
}

void check_clearable(const Context& context, const Service& service) {
  const std::optional<Repository>& repository = service.setup().repository;
  if (!repository) fail("clear: the service comes from the command line, and has no repository");
  if (repository->folder() == context.root.folder())
    fail("clear: the repository is the server's root");
  for (const auto& other : context.services.all()) {
    const std::optional<Repository>& theirs = other->setup().repository;
    const bool is_shared = theirs ? theirs->uses(repository->folder())
                                  : other->setup().files.has_file_within(repository->folder());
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
  const auto pattern = take_template(fields, context.root, setup.parameters);
  const bool may_create = fields.take_or("model.create_repository", false);
  fields.finish();

  const Repository repository = setup.repository.value();
  if (std::error_code ignored; may_create) create_directories(repository.folder(), ignored);
  if (!is_directory(repository.folder()))
    fail("model.repository: there is no folder {}", repository.folder().string());
  const auto service = start_service(std::move(setup), pattern, context.options.queue);
  repository.record("config.json", request.body);
  context.services.add(service);
  return envelope(201);
}

http::Response delete_service(Context& context, const http::Request& request) {
  Fields query = Fields::of_query(request);
  const auto clear = query.take_or<std::string>("clear", "mem");
  query.finish();
  const bool removes_files = clear == "lib" || clear == "full" || clear == "dir";
  // No service has a similarity index.
  if (!removes_files && !clear.empty() && clear != "mem" && clear != "index")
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
