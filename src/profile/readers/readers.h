#pragma once

#include "profile/readers/document.h"
#include "profile/readers/log.h"
#include "profile/record.h"

// A reader gives nothing for another tool's format, and throws for a damaged file of its own.
// Rows come in running order. They need no index, and no source layers if their name is the one.
namespace lamina::readers {

using Results = std::vector<Profile>;

inline constexpr size_t kMaxRows = 200'000;  // of a file

Results read_record(const Node& document);
Results read_ck_json(const Node& document);
Results read_mlmodelscope_json(const Node& document);
Results read_openvino_json(const Node& document);
Results read_trtexec_json(const Node& document);

Results read_caffe_log(const Log& log);
Results read_ck_page(const Log& log);
Results read_mlmodelscope_table(const Log& log);
Results read_openvino_log(const Log& log);
Results read_stat_summarizer(const Log& log);
Results read_tf_benchmark(const Log& log);
Results read_trtexec_log(const Log& log);

// Traces, which are too large to hold as a document.
Results read_onnxruntime(std::string_view json);
Results read_pytorch(std::string_view json);

// What follows is shared between readers.

// One result from runs that have the same rows. `typical` picks a row's `time_ms` from its times.
Profile merge_runs(const Results& runs, Timing (*typical)(std::vector<double> times));

// The layers in a name such as "conv1 + relu1 || conv2 input reformatter 0".
std::vector<std::string> tensorrt_layers(std::string_view name);

// "2017-04-24 13:32:14.5" or "2017-12-14T14:21:35.6-06:00" as a record's date, or nothing.
std::string iso_date(std::string_view text);

}  // namespace lamina::readers
