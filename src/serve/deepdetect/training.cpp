#include "serve/deepdetect/api.h"
#include "serve/deepdetect/envelope.h"
#include "serve/deepdetect/measures.h"
#include "serve/deepdetect/training_job.h"
#include "serve/deepdetect/training_options.h"

namespace lamina::serve {
namespace {

using train::Progress;

Json step_figures(const Progress& progress, const Stopwatch& watch) {
  const auto left = static_cast<int64_t>(progress.seconds_left);
  return {{"iteration", static_cast<double>(progress.iteration)},
          {"train_loss", progress.loss.value_or(0)},
          {"learning_rate", progress.rate},
          {"iter_time", progress.iteration_ms},
          {"iteration_duration_ms", progress.iteration_ms},
          {"elapsed_time_ms", watch.ms()},
          {"remain_time", progress.seconds_left},
          {"remain_time_str", fmt::format("{}d:{}h:{}m:{}s", left / 86400, left / 3600 % 24,
                                          left / 60 % 60, left % 60)}};
}

const char* state_of(const TrainingJob::Report& report) {
  if (report.is_running) return "running";
  if (report.error) return "error";
  return report.was_stopped ? "terminated" : "finished";
}

http::Response status_reply(int status, const Service& service, const TrainingJob& job,
                            const TrainingJob::Report& report) {
  const Setup& setup = service.setup();
  Json body{{"measure", report.measure},
            {"measure_hist", report.history},
            {"model", {{"repository", setup.repository.value().folder().string()}}},
            {"sname", setup.name},
            {"mltype", "classification"},
            {"description", setup.description}};
  if (report.error) body["Error"] = status_of(report.error);
  return envelope(status,
                  {{"method", "/train"},
                   {"job", job.id()},
                   {"status", state_of(report)},
                   {"time", report.seconds}},
                  body);
}

void run_job(const Context& context, Service& service, const train::Options& options,
             const std::vector<std::string>& measures, TrainingJob& job) try {
  const Repository& repository = service.setup().repository.value();
  const Stopwatch watch;
  // A list names no classes, so the repository's labels stay.
  bool has_labels = !is_directory(options.fine_tuning.value().data);
  const auto report = [&](const Progress& progress) {
    if (progress.event == Progress::Event::stepped) job.record(step_figures(progress, watch));
    if (progress.event == Progress::Event::tested)
      job.record(measure(measures, progress.verdicts, progress.classes));
    if (progress.event != Progress::Event::saved) return;
    service.forget_model();
    if (!std::exchange(has_labels, true)) repository.set_labels(progress.classes);
  };
  train::train(options, report, job.stop);
  TrainingJob::Report last = job.report(kMaxHistoryPoints);
  last.is_running = false;
  last.was_stopped = job.stop;
  repository.record("metrics.json", status_reply(200, service, job, last).body);
} catch (const std::exception& error) {
  context.options.warn(fmt::format("training '{}' failed: {}", service.setup().name, error.what()));
  throw;
}

void check_repository_is_free(const Context& context, const Service& service) {
  const std::optional<Repository>& repository = service.setup().repository;
  if (!repository)
    fail("the service comes from the command line, and has no repository to train in");
  for (const auto& other : context.services.all()) {
    const std::optional<Repository>& theirs = other->setup().repository;
    if (theirs && theirs->folder() == repository->folder() && other->trainer().is_running())
      throw training_conflict();
  }
}

struct Asked {
  std::shared_ptr<Service> service;
  std::shared_ptr<TrainingJob> job;
};

Asked take_job(const Context& context, Fields& query) {
  const std::shared_ptr<Service> service = context.services.get(query.need<std::string>("service"));
  return {service, service->trainer().get(query.take_or<int64_t>("job", 0))};
}

}  // namespace

http::Response start_training(Context& context, const http::Request& request) {
  std::unique_lock lock(context.services.changing);
  Fields fields(parse_object(request.body));
  const std::shared_ptr<Service> service =
      context.services.get(fields.need<std::string>("service"));
  const Setup& setup = service->setup();
  Parameters parameters = setup.parameters;
  take_for_training(fields, parameters);
  const bool is_async = fields.take_or("async", true);
  const auto data = fields.need<std::vector<std::string>>("data");
  fields.finish();
  check_repository_is_free(context, *service);
  const train::Options options = training_options(context, setup, parameters, data);
  setup.repository.value().record("model.json", request.body);
  const std::shared_ptr<TrainingJob> job = service->trainer().start(
      [&context, &owner = *service, options, measures = parameters.training.measures](
          TrainingJob& self) { run_job(context, owner, options, measures, self); });
  lock.unlock();
  if (is_async)
    return envelope(201, {{"method", "/train"}, {"job", job->id()}, {"status", "running"}});
  job->wait();
  service->trainer().forget(job->id());
  const TrainingJob::Report report = job->report(kMaxHistoryPoints);
  if (report.error) std::rethrow_exception(report.error);
  return status_reply(201, *service, *job, report);
}

// The first poll that sees the end removes the job.
http::Response get_training(Context& context, const http::Request& request) {
  constexpr double kMaxSeconds = 3600;
  Fields query = Fields::of_query(request);
  const auto [service, job] = take_job(context, query);
  const double timeout = query.take_or("timeout", 0.0);
  std::optional<int64_t> points;
  query.take("parameters.output.max_hist_points", points, 1);
  query.take_or("parameters.output.measure_hist", true);  // it always comes
  query.finish();
  job->wait(std::clamp(timeout, 0.0, kMaxSeconds));
  const TrainingJob::Report report = job->report(points.value_or(kMaxHistoryPoints));
  if (!report.is_running) service->trainer().forget(job->id());
  return status_reply(200, *service, *job, report);
}

http::Response stop_training(Context& context, const http::Request& request) {
  Fields query = Fields::of_query(request);
  const auto [service, job] = take_job(context, query);
  query.finish();
  job->stop = true;
  job->wait();
  service->trainer().forget(job->id());
  return envelope(200, {{"method", "/train"},
                        {"job", job->id()},
                        {"status", "terminated"},
                        {"time", job->report(1).seconds}});
}

}  // namespace lamina::serve
