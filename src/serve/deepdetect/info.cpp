#include "profile/machine.h"
#include "serve/deepdetect/api.h"
#include "serve/deepdetect/envelope.h"
#include "serve/deepdetect/predictions.h"

namespace lamina::serve {
namespace {

Json statistics(const Counts& counts) {
  const int64_t calls = counts.succeeded + counts.failed;
  const double transform_ms = counts.stages.decode_ms + counts.stages.preprocess_ms;
  const auto each = [&](double total) { return calls > 0 ? total / calls : 0; };
  return {{"inference_count", counts.inputs},
          {"predict_count", calls},
          {"predict_success", counts.succeeded},
          {"predict_failure", counts.failed},
          {"avg_batch_size", each(counts.inputs)},
          {"avg_predict_duration_ms", each(counts.request_ms)},
          {"avg_predict_duration_s", each(counts.request_ms / 1000)},
          {"avg_transform_duration_ms", each(transform_ms)},
          {"avg_transform_duration_s", each(transform_ms / 1000)},
          {"total_predict_duration_ms", counts.request_ms},
          {"total_transform_duration_ms", transform_ms}};
}

// DeepDetect counts a multiply and an add as one.
void add_model(Json& object, const ServedModel& model) {
  object["model_stats"] = object["stats"] = {{"flops", model.flops / 2},
                                             {"params", model.parameters},
                                             {"frozen_params", 0},
                                             {"data_mem_train", 0},
                                             {"data_mem_test", model.planned_bytes}};
  const std::vector<TensorInfo>& inputs = model.session.inputs();
  if (inputs.size() != 1 || inputs[0].shape.size() != 4) return;
  if (const std::optional<Extent> extent = extent_of(inputs[0].shape)) {
    object["width"] = extent->width;
    object["height"] = extent->height;
  }
}

Json describe(Service& service, bool with_labels) {
  const Setup& setup = service.setup();
  const Parameters& parameters = setup.parameters;
  const bool is_training = service.trainer().is_running();
  std::shared_ptr<ServedModel> model = service.loaded_model();
  if (!model && with_labels && !is_training && service.has_weights())
    model = service.model();  // as after training
  Json object{{"name", setup.name},
              {"description", setup.description},
              {"mllib", setup.repository || !model ? setup.mllib : model->session.info().format},
              {"type", parameters.unsupervised ? "unsupervised" : "supervised"},
              {"mltype", task_of(parameters, model.get())},
              {"parameters", Json::parse(setup.parameters_json)},
              {"predict", !is_training},
              {"training", is_training},
              {"service_stats", statistics(service.usage().counts())},
              {"jobs", Json::array()}};
  if (setup.repository) object["repository"] = setup.repository->folder().string();
  if (model) add_model(object, *model);
  if (parameters.input.width) object["width"] = *parameters.input.width;
  if (parameters.input.height) object["height"] = *parameters.input.height;
  if (with_labels) object["labels"] = model ? model->labels : std::vector<std::string>();
  for (const auto& [id, is_running] : service.trainer().jobs()) {
    object["jobs"].push_back({{"job", id}, {"status", is_running ? "running" : "finished"}});
  }
  return object;
}

// Every answer has the status.
bool take_query(const http::Request& request) {
  Fields query = Fields::of_query(request);
  query.take_or("status", true);
  const bool with_labels = query.take_or("labels", false);
  query.finish();
  return with_labels;
}

}  // namespace

http::Response info(Context& context, const http::Request& request) {
  const bool with_labels = take_query(request);
  Json services = Json::array();
  for (const auto& service : context.services.all())
    services.push_back(describe(*service, with_labels));
  return envelope(200, {{"method", "/info"},
                        {"version", "lamina " + describe_engine({}).version},
                        {"branch", ""},
                        {"commit", ""},
                        {"build-type", ""},
                        {"compile_flags", ""},
                        {"deps_version", ""},
                        {"services", std::move(services)}});
}

http::Response get_service(Context& context, const http::Request& request) {
  return envelope(200, {}, describe(*context.services.get(request.path[1]), take_query(request)));
}

}  // namespace lamina::serve
