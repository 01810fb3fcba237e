#include "serve/metrics.h"

#include <fmt/core.h>
#include <unistd.h>

#include <fstream>

namespace lamina::serve {
namespace {

struct Series {
  std::string label;
  Counts counts;
  bool is_training;
};

// A name holds no line break.
std::string service_label(std::string_view name) {
  std::string label = "service=\"";
  for (const char c : name) {
    if (c == '\\' || c == '"') label += '\\';
    label += c;
  }
  return label + '"';
}

int64_t resident_bytes() {
  int64_t size = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

class Writer {
 public:
  void family(std::string_view name, std::string_view type, std::string_view help) {
    name_ = name;
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
  }

  void sample(const Series& series, double value, std::string_view labels = "",
              std::string_view ending = "") {
    text += fmt::format("{}{}{{{}{}{}}} {}\n", name_, ending, series.label,
                        labels.empty() ? "" : ",", labels, value);
  }

  std::string text;

 private:
  std::string_view name_;
};

void write_durations(Writer& out, const Series& series) {
  int64_t count = 0;
  for (size_t bucket = 0; bucket <= kDurationBounds.size(); ++bucket) {
    count += series.counts.durations[bucket];
    const std::string bound =
        bucket < kDurationBounds.size() ? fmt::format("{}", kDurationBounds[bucket]) : "+Inf";
    out.sample(series, count, fmt::format("le=\"{}\"", bound), "_bucket");
  }
  out.sample(series, series.counts.request_ms / 1000, "", "_sum");
  out.sample(series, count, "", "_count");
}

}  // namespace

std::string metrics(const Services& services) {
  std::vector<Series> all;
  for (const auto& service : services.all()) {
    all.push_back({service_label(service->setup().name), service->usage().counts(),
                   service->trainer().is_running()});
  }
  Writer out;
  out.family("lamina_requests_total", "counter", "Requests for inference, by how they ended.");
  for (const Series& series : all) {
    out.sample(series, series.counts.succeeded, R"(outcome="success")");
    out.sample(series, series.counts.failed, R"(outcome="failure")");
    out.sample(series, series.counts.shed, R"(outcome="shed")");
  }
  out.family("lamina_request_duration_seconds", "histogram",
             "From taking a place in the queue to the answer.");
  for (const Series& series : all) write_durations(out, series);
  out.family("lamina_requests_in_flight", "gauge", "Requests that have a place in the queue.");
  for (const Series& series : all) out.sample(series, series.counts.in_flight);
  out.family("lamina_inputs_total", "counter",
             "Pictures and sets of tensors, by how they were run.");
  for (const Series& series : all) {
    out.sample(series, series.counts.inputs - series.counts.batched_inputs, R"(run="alone")");
    out.sample(series, series.counts.batched_inputs, R"(run="batched")");
  }
  out.family("lamina_stage_seconds_total", "counter", "The time that inputs spent in each stage.");
  for (const Series& series : all) {
    const Stages& stages = series.counts.stages;
    out.sample(series, stages.decode_ms / 1000, R"(stage="decode")");
    out.sample(series, stages.preprocess_ms / 1000, R"(stage="preprocess")");
    out.sample(series, stages.queue_ms / 1000, R"(stage="queue")");
    out.sample(series, stages.run_ms / 1000, R"(stage="run")");
  }
  out.family("lamina_training", "gauge", "1 while the service trains.");
  for (const Series& series : all) out.sample(series, series.is_training ? 1 : 0);
  out.family("process_resident_memory_bytes", "gauge", "Resident memory size in bytes.");
  return out.text + fmt::format("process_resident_memory_bytes {}\n", resident_bytes());
}

}  // namespace lamina::serve
