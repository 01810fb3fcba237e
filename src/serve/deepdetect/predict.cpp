#include "serve/deepdetect/predict.h"

#include "core/parallel.h"
#include "image/batch.h"
#include "serve/deepdetect/api.h"
#include "serve/deepdetect/envelope.h"
#include "serve/deepdetect/predictions.h"
#include "serve/limits.h"

namespace lamina::serve {
namespace {

// Gives the size of the picture.
Extent prepare(Context& context, const Source& source, const Preprocessor& preprocessor,
               int64_t batch, Job& job) {
  std::unique_lock turn(context.decoding, std::defer_lock);
  const Picture picture = load_picture(source, turn, job.stages.decode_ms);
  const Stopwatch watch;
  with_code(kInputError, [&] {
    const Framing framing = preprocessor.framing(picture.extent());
    const Extent size = framing.region.extent;
    if (size.height * size.width * preprocessor.channels() > kMaxInputElements) {
      fail("{}: the model would get {} pixels, which are over {} values", source.uri,
           to_string(size), kMaxInputElements);
    }
    job.inputs = {stack({preprocessor.prepare(picture, framing)}, batch)};
  });
  job.stages.preprocess_ms = watch.ms();
  return picture.extent();
}

void keep_first_row(NamedTensors& outputs, int64_t batch) {
  for (auto& [name, tensor] : outputs) {
    if (batch > 1 && (tensor.shape().empty() || tensor.shape()[0] != batch)) {
      fail("output '{}' has no row for each picture of the model's batch of {}", name, batch);
    }
    tensor = row_of(tensor, 0, batch);
  }
}

http::Response answer(Context& context, const Query& query, const std::vector<Source>& sources,
                      const Stopwatch& watch) {
  int64_t budget = kMaxAnswerValues;
  Json body;
  body["predictions"] = predict_all(context, query, sources, budget);
  return envelope(
      200, {{"method", "/predict"}, {"service", query.service->setup().name}, {"time", watch.ms()}},
      body);
}

}  // namespace

Fields parse_fields(Context& context, const http::Request& request) {
  const auto turn = context.turn_to_parse(request.body);
  return Fields(parse_object(request.body));
}

Picture load_picture(const Source& source, std::unique_lock<Turns>& turn, double& decode_ms) {
  return with_code(kInputError, [&] {
    return with_context(fmt::format("picture {:.200}", source.uri), [&] {
      const std::string fetched = source.fetch ? source.fetch() : "";
      turn.lock();
      const Stopwatch watch;
      Picture picture = source.decode(fetched);
      decode_ms = watch.ms();
      return picture;
    });
  });
}

Query take_query(const Context& context, Fields& fields) {
  Query query{context.services.get(fields.need<std::string>("service"))};
  query.parameters = query.service->setup().parameters;
  take_for_prediction(fields, query.parameters);
  if (query.parameters.gpu && query.service->setup().load.device == "cpu")
    fail("parameters.mllib.gpu is true, but the service runs on the CPU; create it with gpu");
  return query;
}

Json predict_all(Context& context, const Query& query, std::span<const Source> sources,
                 int64_t& budget) {
  Service& service = *query.service;
  Usage::Ticket ticket(service.usage());
  const std::shared_ptr<ServedModel> model = service.model(query.parameters.extract_layer);
  const auto preprocessor = service.preprocessor(model, query.parameters.input);
  const PredictionWriter writer(*model, *preprocessor, query.parameters, budget);
  const std::optional<Shape> shape = preprocessor->shape();
  const size_t at_once = shape ? model->batcher.batch_size(element_count(*shape)) : 1;
  Json predictions = Json::array();
  while (!sources.empty()) {
    std::vector<Job> jobs(std::min(at_once, sources.size()));
    std::vector<Extent> extents(jobs.size());
    Allowance::Share share(context.waiting);
    in_parallel(jobs.size(), context.decoding.count(), [&](size_t index) {
      extents[index] =
          prepare(context, sources[index], *preprocessor, model->least_batch, jobs[index]);
      share.add(static_cast<int64_t>(jobs[index].inputs[0].byte_size()));
    });
    model->batcher.run(jobs);
    ticket.count(jobs);
    for (size_t index = 0; index < jobs.size(); ++index) {
      keep_first_row(jobs[index].outputs, model->least_batch);
      predictions.push_back(writer.write(jobs[index].outputs, extents[index]));
      predictions.back()["uri"] = sources[index].uri;
    }
    sources = sources.subspan(jobs.size());
  }
  if (!predictions.empty() && predictions.back().contains("vals")) mark_last(predictions);
  ticket.succeed();
  return predictions;
}

http::Response predict(Context& context, const http::Request& request) {
  const Stopwatch watch;
  Fields fields = parse_fields(context, request);
  const Query query = take_query(context, fields);
  auto data = fields.need<std::vector<std::string>>("data");
  fields.finish();
  return answer(context, query, find_sources(context, std::move(data)), watch);
}

http::Response predict_picture(Context& context, const http::Request& request) {
  const Stopwatch watch;
  if (request.header("Content-Type").value_or("").starts_with("multipart/")) {
    throw Fault(400, kInputError,
                "the body is a form; send the picture alone, as curl's --data-binary does");
  }
  Query query{context.services.get(request.path[1])};
  Parameters& parameters = query.parameters = query.service->setup().parameters;
  Fields fields = Fields::of_query(request);
  fields.take("best", parameters.output.best, -1);
  fields.take("confidence_threshold", parameters.output.threshold);
  fields.take("extract_layer", parameters.extract_layer);
  fields.take("preprocess", parameters.input.base.preset);
  fields.finish();
  return answer(context, query,
                {{"0", {}, [&](std::string_view) { return decode_picture(request.body); }}}, watch);
}

}  // namespace lamina::serve
