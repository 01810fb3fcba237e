#include "serve/serve.h"

#include "core/text.h"
#include "image/classes.h"
#include "image/labels.h"
#include "profile/text.h"
#include "serve/deepdetect/api.h"
#include "serve/deepdetect/envelope.h"
#include "serve/limits.h"
#include "serve/routes.h"

namespace lamina::serve {
namespace {

namespace fs = std::filesystem;

void check_options(const ServeOptions& options) {
  if (!options.names.empty() && options.token.empty()) {
    fail("other machines can reach a server behind a proxy, so it needs a token: set LAMINA_TOKEN");
  }
  const LoadOptions& load = options.load;
  const bool describes_one = load.weights || options.labels || !load.shapes.empty() ||
                             !load.inputs.empty() || !load.outputs.empty();
  if (describes_one && options.models.size() != 1) {
    fail(
        "--weights, --labels, --shape, --inputs and --outputs describe one model, and there are {}",
        options.models.size());
  }
  if (options.models.empty() &&
      (options.preprocess != PreprocessOptions{} || options.decoding != "auto")) {
    fail("the options for pictures describe a MODEL, and there is none");
  }
  backend_for(load);  // throws for a device or a precision that is not there
}

// Paths become absolute, since the process will move into the root.
Setup set_up(const std::string& argument, const ServeOptions& options) {
  std::error_code ignored;
  const size_t equals = fs::exists(argument, ignored) ? std::string::npos : argument.find('=');
  const std::string file = argument.substr(equals + 1);
  const bool is_built_in = file.starts_with("zoo:");
  const std::string stem = is_built_in ? file.substr(4) : fs::path(file).stem().string();
  Setup setup{.name = lower_case(equals == std::string::npos ? stem : argument.substr(0, equals)),
              .description = fs::path(file).filename().string(),
              .load = options.load,
              .files = {.model = is_built_in ? file : fs::absolute(file, ignored).string(),
                        .has_weights = true}};
  if (options.load.weights) setup.files.weights = absolute(*options.load.weights, ignored);
  if (options.labels) setup.files.labels = absolute(*options.labels, ignored);
  setup.parameters.input.base = options.preprocess;
  setup.parameters.output.decoding = parse_decoding(options.decoding);
  return setup;
}

// Each prediction checks this too, but a plain classifier can tell before anybody calls.
void check_classifier(const ServedModel& model) {
  if (model.results.size() != 1) return;
  const TensorInfo& result = model.results.front();
  if (std::ranges::count(result.shape, kFreeDim) > 0) return;
  const int64_t classes = class_count({result.dtype, result.shape});
  if (classes > 0) check_labels(model.labels.size(), classes);
}

void add_model(Context& context, const std::string& argument) {
  Setup setup = set_up(argument, context.options);
  context.services.check_new(setup.name);
  const auto service = std::make_shared<Service>(std::move(setup), context.options.queue);
  const std::shared_ptr<ServedModel> model = service->model();
  with_context(argument, [&] { check_classifier(*model); });
  context.services.add(service);
}

// "service_create;NAME;JSON" or "service_predict;JSON".
void replay(Context& context, std::string_view line) {
  const auto take_word = [&] {
    const std::string word(line.substr(0, line.find(';')));
    line.remove_prefix(std::min(line.size(), word.size() + 1));
    return word;
  };
  const std::string call = take_word();
  if (call == "service_create") {
    const std::string name = take_word();
    create_service(context, {.path = {"services", name}, .body = std::string(line)});
  } else if (call == "service_predict") {
    predict(context, {.body = std::string(line)});
  } else {
    fail("it starts with '{:.40}', expected service_create or service_predict", call);
  }
}

void replay_all(Context& context, const std::vector<std::string>& lines) {
  for (size_t index = 0; index < lines.size(); ++index) {
    try {
      with_context(fmt::format("call {} of the start list", index + 1),
                   [&] { replay(context, lines[index]); });
    } catch (const Error& error) {
      if (!context.options.start_list_may_fail) throw;
      context.options.warn(error.what());
    }
  }
}

// The part of a curl line that follows the token.
std::string example(Service& service, const std::string& url) {
  const std::string name = http::percent_encode(service.setup().name);
  const std::shared_ptr<ServedModel> model = service.loaded_model();
  const auto takes_pictures = [&](const std::string& preset) {
    InputSettings input = service.setup().parameters.input;
    if (!preset.empty()) input.base.preset = preset;
    try {
      return service.preprocessor(model, input) != nullptr;
    } catch (const Error&) {
      return false;
    }
  };
  if (!model) return fmt::format("{}/services/{}", url, name);
  const std::string post =
      fmt::format("--data-binary @picture.jpg '{}/services/{}/predict?best=5", url, name);
  if (takes_pictures("")) return post + "'";
  for (const std::string preset : {"imagenet", "unit"}) {
    if (!takes_pictures(preset)) continue;
    return fmt::format("{}&preprocess={}'  # if it was trained so; see --preprocess", post, preset);
  }
  return fmt::format("{}/v2/models/{}", url, name);
}

std::string greeting(const Context& context, const std::string& url) {
  const std::string curl = context.options.token.empty()
                               ? "  curl "
                               : R"(  curl -H "Authorization: Bearer $LAMINA_TOKEN" )";
  std::string text = fmt::format("Serving at {}\n", url);
  const auto services = context.services.all();
  for (const auto& service : services) text += curl + example(*service, url) + '\n';
  return services.empty() ? text + curl + url + "/info\n" : text;
}

}  // namespace

void serve(const ServeOptions& options) {
  check_options(options);
  limit_pixels(kMaxPixels);
  Context context{options};
  for (const std::string& model : options.models) add_model(context, model);
  const auto start_list =
      options.start_list ? read_lines(*options.start_list) : std::vector<std::string>();
  context.root.confine();
  replay_all(context, start_list);

  http::Server server({.host = options.host,
                       .port = options.port,
                       .access = {options.token, is_public, options.names},
                       .error_form = error_response,
                       .on_stopping = [&] { context.services.wind_down(); }},
                      make_handler(context));
  options.print(greeting(context, server.url()));
  server.run();
}

}  // namespace lamina::serve
