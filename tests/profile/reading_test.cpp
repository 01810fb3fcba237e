#include <nlohmann/json.hpp>

#include "profile/export.h"
#include "profile/profiler.h"
#include "profile/read.h"
#include "profile/report.h"
#include "profile/scrub.h"
#include "profile/statistics.h"
#include "support/testing.h"

namespace lamina {
namespace {

using ::testing::Contains;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using testing::fails_with;
using ::testing::HasSubstr;
using ::testing::Optional;
using ::testing::Pointwise;
using Json = nlohmann::json;

const std::string kCkPage = R"(Some page
Date: 2020-02-03 04:05:06.789
License: CC0
DNN engine name: Caffe
DNN engine type: cpu
DNN engine dependencies: blas=1.2
boost=3
Batch size: 4
CPU: Chip @ 2.00GHz
Name	Direction	Min time (ms.):	Expected time (ms.):	Max time (ms.):	Repetitions:
01: my conv	backward	5.0	0	5.0	3
01: my conv	forward	2.0	2.1	2.4	3
00: data	forward	0	0	0	3
00: data	backward	0	0	0	3
Hosted at
)";

const std::string kCaffeTime = R"(I0101 00:00:00.1 7 net.cpp:1] Initializing net from parameters:
name: "tiny"
layer {
  name: "conv"
  type: "Convolution"
  convolution_param {
    weight_filler {
      type: "xavier"
    }
  }
}
I0101 00:00:00.1 7 net.cpp:2] Creating Layer in
I0101 00:00:00.1 7 net.cpp:2] in -> x
I0101 00:00:00.1 7 net.cpp:2] Top shape: 2 3 (6)
I0101 00:00:00.1 7 net.cpp:2] Memory required for data: 24
I0101 00:00:00.1 7 net.cpp:2] Creating Layer conv
I0101 00:00:00.1 7 net.cpp:2] conv <- x
I0101 00:00:00.1 7 net.cpp:2] conv -> y
I0101 00:00:00.1 7 net.cpp:2] Top shape: 2 5 (10)
I0101 00:00:00.1 7 net.cpp:2] Memory required for data: 64
I0101 00:00:00.1 7 net.cpp:2] Network initialization done.
I0101 00:00:00.1 7 caffe.cpp:3] Iteration: 1 forward-backward time: 3 ms.
I0101 00:00:00.1 7 caffe.cpp:3] Iteration: 2 forward-backward time: 5 ms.
I0101 00:00:00.1 7 caffe.cpp:3]         in	forward: 4e-05 ms.
I0101 00:00:00.1 7 caffe.cpp:3]         in	backward: 0 ms.
I0101 00:00:00.1 7 caffe.cpp:3]       conv	forward: 1.25 ms.
I0101 00:00:00.1 7 caffe.cpp:3]       conv	backward: 2.5 ms.
I0101 00:00:00.1 7 caffe.cpp:3] Average Forward-Backward: 4.1 ms.
)";

const std::string kStatSummarizer = R"(Total time (us): curr=1200000 count=11 runs, avg 1200 ms
============ By run order (ms) =================
  [start]  [first]    [avg]	     [%]	  [cdf%]	      [Op]	[Name]
    0.000    1.000  200.000	 16.667%	 16.667%	          	_SOURCE
    1.000    9.000 1000.000	 83.333%	100.000%	    Conv2D	conv
============ By run order (KB) =================
  [start]  [first]    [avg]	     [%]	  [cdf%]	      [Op]	[Name]
    0.000 2000.500200050.000	100.000%	100.000%	    Conv2D	conv
)";

const std::string kTfLite = R"(INFO: Graph: [/home/ann/net.tflite]
INFO: count=10 first=5100 curr=5000 min=4900 max=5200 avg=5050 std=9
INFO: Profiling Info for Benchmark Initialization:
============================== Run Order ==============================
	[node type]	[first]	[avg ms]	[%]	[cdf%]	[mem KB]	[times called]	[Name]
	AllocateTensors	9.000	9.000	100.000%	100.000%	0.000	1	AllocateTensors/0
INFO: Operator-wise Profiling Info for Regular Benchmark Runs:
============================== Run Order ==============================
	[node type]	[first]	[avg ms]	[%]	[cdf%]	[mem KB]	[times called]	[Name]
	Convolution (NHWC, F32) IGEMM	2.100	2.000	80.000%	80.000%	1.500	2	[relu;conv]:0
	SOFTMAX	1.100	1.000	20.000%	100.000%	0.000	1	[prob]:1
2 nodes observed
)";

const std::string kTfCsv =
    R"(============================== Run Order ==============================
node type, start, first, avg_ms, %, cdf%, mem KB, times called, name
Conv2D, 0, 2.1, 2, 100%, 100%, 8, 1, conv
Timings (microseconds): count=5 first=2100 curr=2000 min=1900 max=2100 avg=2000 std=9
)";

const std::string kLayerTable =
    "layer_index\tlayer_name\tlayer_type\tlayer_shape\tlayer_duration (us)\tlayer_allocated_bytes\n"
    "3\tpool\tMaxPool\t[[1 4 4 8]]\t100;900;200\t512\n"
    "2\tconv\tConv2D\t[[1 8 8 8] [2]]\t1500.5\t2047.667\n"
    "Showing 1 to 2 of 2 entries\n";

const std::string kOpenVinoCsv =
    R"(layerName;execStatus;layerType;execType;realTime (ms);cpuTime (ms);
conv;EXECUTED;Convolution;jit;1.0;1.0;
relu;NOT_RUN;Relu;undef;0.0;0.0;
Total;;;;1.0;1.0;

layerName;execStatus;layerType;execType;realTime (ms);cpuTime (ms);
conv;EXECUTED;Convolution;jit;2.0;2.0;
relu;NOT_RUN;Relu;undef;0.0;0.0;
Total;;;;2.0;2.0;
)";

const std::string kOpenVinoLog =
    "conv   EXECUTED   layerType: Convolution   realTime: 49   cpu: 49   execType: jit\n"
    "Total time: 49 microseconds\n";

const std::string kCkJson = R"({"user": "ann@lab", "meta": {"cpu_name": "Chip", "dnn_type": "cpu",
  "xversions": {"blas": "/home/ann/blas/1.2"}}, "characteristics": {"run": {"time_fwbw_ms": 3,
  "REAL_ENV_CK_CAFFE_BATCH_SIZE": "2", "per_layer_info": [
  {"index": 0, "label": "00: conv", "direction": "forward", "time_ms": 1},
  {"index": 0, "label": "00: conv", "direction": "backward", "time_ms": 2}]}}})";

const std::string kSummaries = R"([{"framework_name": "MXNet", "host_name": "secret"},
  {"framework_name": "MXNet", "host_name": "secret", "created_at": "2017-12-31T23:00:00.5-06:00",
   "layer_informations": [{"name": "Conv", "durations": [1000, 2000]}]}])";

const std::string kTrtexec = R"json([{"count": 10},
  {"name": "a + b || c input reformatter 0", "timeMs": 1, "averageMs": 0.1},
  {"name": "conv + PWN(PWN(Sigmoid), Mul)", "timeMs": 20, "averageMs": 2, "medianMs": 1.9}])json";

const std::string kTrtexecLog = R"([01/02/2020-03:04:05] [I] === Profile (200 iterations ) ===
[01/02/2020-03:04:05] [I]       Layer   Time (ms)   Avg. Time (ms)   Time %
[01/02/2020-03:04:05] [I] conv + relu      399.20             2.00     99.8
[01/02/2020-03:04:05] [I] fc input reformatter 0   0.80       0.00      0.2
[01/02/2020-03:04:05] [I]       Total      400.00             2.00    100.0
)";

const std::string kNewerTrtexecLog = R"([I] === Profile (10 iterations ) ===
[I]    Time(ms)     Avg.(ms)   Median(ms)   Time(%)   Layer
[I]       20.00       2.0000       1.9000     100.0   conv + relu
[I]       20.00       2.0000       1.9000     100.0   Total
)";

const std::string kOnnxRuntime = R"([
  {"cat": "Node", "ph": "X", "ts": 30, "dur": 100, "name": "b_kernel_time", "args": {}},
  {"cat": "Node", "ph": "X", "ts": 9, "dur": 7, "name": "a_fence_before", "args": {}},
  {"cat": "Node", "ph": "X", "ts": 10, "dur": 3000, "name": "a_kernel_time", "args": {"op_name":
   "Conv", "input_type_shape": [{"float": [9]}], "output_type_shape": [{"float": [1, 2]}]}},
  {"cat": "Node", "ph": "X", "ts": 50, "dur": 1000, "name": "a_kernel_time", "args": {}},
  {"cat": "Node", "ph": "X", "ts": 70, "dur": 100, "name": "b_kernel_time", "args": {}},
  {"cat": "Session", "ph": "X", "ts": 8, "dur": 3200, "name": "model_run"},
  {"cat": "Session", "ph": "X", "ts": 48, "dur": 1200, "name": "model_run"}])";

const std::string kGpuTrace = R"({"deviceProperties": [{"name": "Card"}], "traceEvents": [
  {"ph": "X", "cat": "user_annotation", "name": "net", "pid": 1, "tid": 1, "ts": 0, "dur": 99},
  {"ph": "X", "cat": "cpu_op", "name": "aten::_conv", "pid": 1, "tid": 1, "ts": 2, "dur": 5},
  {"ph": "X", "cat": "cpu_op", "name": "aten::conv2d", "pid": 1, "tid": 1, "ts": 1, "dur": 9},
  {"ph": "X", "cat": "cpu_op", "name": "aten::view", "pid": 1, "tid": 1, "ts": 10, "dur": 9},
  {"ph": "X", "cat": "Runtime", "pid": 1, "tid": 1, "ts": 3, "dur": 1, "args": {"correlation": 7}},
  {"ph": "X", "cat": "Kernel", "pid": 0, "tid": 2, "ts": 40, "dur": 500, "args": {"correlation": 7}},
  {"ph": "X", "cat": "kernel", "pid": 0, "tid": 2, "ts": 50, "dur": 20, "args": {"correlation": 8}}
]})";

const std::vector kLogs{kCkPage,     kCaffeTime,   kStatSummarizer, kTfLite,     kTfCsv,
                        kLayerTable, kOpenVinoCsv, kOpenVinoLog,    kCkJson,     kSummaries,
                        kTrtexec,    kOnnxRuntime, kGpuTrace,       kTrtexecLog, kNewerTrtexecLog};

Profile read(const std::string& text) { return parse_results(text, "log").at(0); }

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

void expect_rows(const Profile& result, const std::vector<std::string>& names,
                 const std::vector<double>& times, double total_ms) {
  std::vector<std::string> actual_names;
  std::vector<double> actual_times;
  for (const LayerRecord& row : result.layers) {
    actual_names.push_back(row.name + (row.direction == "backward" ? "'" : ""));
    actual_times.push_back(row.timing.time_ms.value_or(-1));
  }
  EXPECT_EQ(actual_names, names);
  EXPECT_THAT(actual_times, Pointwise(DoubleNear(1e-9), times));
  EXPECT_NEAR(result.total.timing.time_ms.value_or(-1), total_ms, 1e-9);
}

TEST(Read, CkPage) {
  const Profile result = read(kCkPage);
  expect_rows(result, {"data", "my conv", "my conv'", "data'"}, {0, 2.1, 5, 0}, 7.1);
  EXPECT_EQ(result.date, "2020-02-03T04:05:06");
  EXPECT_EQ(result.license, "CC0");
  EXPECT_EQ(result.machine.processor, "Chip @ 2.00GHz");
  EXPECT_EQ(result.engine.libraries.size(), 2);
  EXPECT_THAT(to_text(result), HasSubstr("<0.1"));
  const Profile partial = read(replaced(kCkPage, "01: ", "07: "));
  EXPECT_FALSE(partial.total.timing.time_ms);
  EXPECT_THAT(partial.notes, Contains(HasSubstr("lacks at least 12 rows")));
}

TEST(Read, CaffeTime) {
  const Profile result = read(kCaffeTime);
  expect_rows(result, {"in", "conv", "conv'", "in'"}, {4e-5, 1.25, 2.5, 0}, 4.1);
  EXPECT_EQ(result.model.name, "tiny");
  EXPECT_EQ(result.settings.batch, 2);
  EXPECT_EQ(result.total.timing.max_ms, 5);
  EXPECT_EQ(result.layers[1].type, "Convolution");
  EXPECT_EQ(result.layers[1].allocated_bytes, 40);
  EXPECT_THAT(result.layers[1].inputs, ElementsAre(0));
  EXPECT_THAT(result.notes, Contains(HasSubstr("not the cost of training")));
  EXPECT_EQ(parse_results(kCaffeTime + kCaffeTime, "log").size(), 2);
}

TEST(Read, CaffeStartUpHasNoTimes) {
  const std::string start_up = kCaffeTime.substr(0, kCaffeTime.find("Iteration"));
  const std::vector<Profile> results = parse_results(start_up + '\n' + start_up, "log");
  ASSERT_EQ(results.size(), 1);
  expect_rows(results[0], {"in", "conv"}, {-1, -1}, -1);
  EXPECT_EQ(Json::parse(to_json(results[0]))["total"], Json::object());
}

TEST(Read, StatSummarizerDividesSumsOverRuns) {
  const Profile result = read(kStatSummarizer);
  expect_rows(result, {"_SOURCE", "conv"}, {2, 10}, 12);
  EXPECT_EQ(result.layers[1].allocated_bytes, 2'000'500);
  EXPECT_THAT(result.notes, Contains(HasSubstr("sums over 100 runs")));
  expect_rows(read(replaced(kStatSummarizer, "200050.000", " 2000.500")), {"_SOURCE", "conv"},
              {200, 1000}, 1200);
}

TEST(Read, TensorFlowBenchmarks) {
  const Profile lite = read(kTfLite);
  expect_rows(lite, {"relu", "prob"}, {4, 1}, 5.05);
  EXPECT_EQ(lite.layers[0].type, "Convolution (NHWC, F32) IGEMM");
  EXPECT_THAT(lite.layers[0].source_layers, ElementsAre("relu", "conv"));
  EXPECT_EQ(lite.model.file, "net.tflite");
  expect_rows(read(kTfCsv), {"conv"}, {2}, 2);
}

TEST(Read, MlModelScope) {
  const Profile result = read(kLayerTable);
  expect_rows(result, {"conv", "pool"}, {1.5005, 0.2}, 1.7005);
  EXPECT_THAT(result.layers[0].shapes, ElementsAre(Shape{1, 8, 8, 8}, Shape{2}));
  EXPECT_EQ(result.layers[0].allocated_bytes, 2048);
  EXPECT_EQ(to_json(read(replaced(kLayerTable, "\t", ","))), to_json(result));
  EXPECT_FALSE(read(replaced(kLayerTable, "of 2", "of 9")).total.timing.time_ms);

  const Profile summary = read(kSummaries);
  expect_rows(summary, {"Conv", "Conv"}, {1, 2}, -1);
  EXPECT_EQ(summary.date, "2018-01-01T05:00:00Z");
}

TEST(Read, OpenVinoAndTrtexec) {
  expect_rows(read(kOpenVinoCsv), {"conv", "relu"}, {1.5, 0}, 1.5);
  expect_rows(read(replaced(kOpenVinoCsv, "EXECUTED", "Executed")), {"conv", "relu"}, {1.5, 0},
              1.5);
  expect_rows(read("\x1b[32m" + kOpenVinoLog), {"conv"}, {0.049}, 0.049);
  expect_rows(read(kOpenVinoLog), {"conv"}, {0.049}, 0.049);
  const Profile result = read(kTrtexec);
  EXPECT_EQ(result.total.timing.time_ms, 2.1);
  EXPECT_THAT(result.layers[0].source_layers, ElementsAre("a", "b", "c"));
  EXPECT_THAT(result.layers[1].source_layers, ElementsAre("conv", "Sigmoid", "Mul"));
}

TEST(Read, TrtexecTables) {
  const Profile older = read(kTrtexecLog);
  expect_rows(older, {"conv + relu", "fc input reformatter 0"}, {1.996, 0.004}, 2);
  EXPECT_THAT(older.layers[0].source_layers, ElementsAre("conv", "relu"));
  const Profile newer = read(kNewerTrtexecLog);
  expect_rows(newer, {"conv + relu"}, {2}, 2);
  EXPECT_EQ(newer.layers[0].timing.median_ms, 1.9);
  EXPECT_EQ(parse_results(kTrtexecLog + kNewerTrtexecLog, "log").size(), 2);
  EXPECT_THAT([] { read(replaced(kTrtexecLog, "399.20", "399,20")); }, fails_with("no comma"));
}

TEST(Read, RefusesCountersThatLackTheirHeader) {
  EXPECT_THAT([] { read(kOpenVinoCsv.substr(kOpenVinoCsv.find("conv"))); },
              ::testing::ThrowsMessage<Error>(HasSubstr("a header above this row")));
}

TEST(Read, GivesNoTotalForALogThatIsCutOff) {
  for (const std::string& log : {kOpenVinoCsv, kOpenVinoLog, kTrtexecLog, kNewerTrtexecLog}) {
    const Profile result = read(log.substr(0, log.find("Total")));
    EXPECT_FALSE(result.total.timing.time_ms) << log;
    EXPECT_THAT(result.notes, Contains(HasSubstr("layers may be missing")));
  }
  const Profile sums = read(replaced(kStatSummarizer, "By run order (KB)", ""));
  EXPECT_FALSE(sums.total.timing.time_ms);
  EXPECT_THAT(sums.notes, Contains(HasSubstr("seem to be sums")));
}

TEST(Read, TakesTitlesInAnyCase) {
  EXPECT_EQ(to_json(read(replaced(kLayerTable, "layer_", "LAYER_"))), to_json(read(kLayerTable)));
  EXPECT_EQ(to_json(read(replaced(replaced(kOpenVinoCsv, "layer", "Layer"), "Time", "time"))),
            to_json(read(kOpenVinoCsv)));
}

TEST(Read, Traces) {
  const Profile onnx = read(kOnnxRuntime);
  expect_rows(onnx, {"a", "b"}, {2, 0.1}, 2.2);
  EXPECT_THAT(onnx.layers[0].shapes, ElementsAre(Shape{1, 2}));
  const Profile gpu = read(kGpuTrace);
  expect_rows(gpu, {"kernel of no operator #1", "aten::conv2d #1"}, {0.02, 0.5}, 0.52);
  EXPECT_EQ(gpu.machine.processor, "Card");
  expect_rows(read(replaced(kGpuTrace, "ernel", "")), {"aten::conv2d #1", "aten::view #1"},
              {0.009, 0.009}, 0.099);
}

TEST(Read, TakesLogsAsTheyArePasted) {
  for (const std::string& log : kLogs) {
    const std::string expected = to_json(read(log));
    for (const std::string& pasted :
         {"\xef\xbb\xbf" + log, replaced(log, "\n", "\r\n"), replaced(log, "\n", "\r"),
          replaced(log, "\n", " \n\n  "), replaced(log, "\t", "   "),
          replaced(log, "\t", "\xc2\xa0"), "Skip to content\n```\n" + log + "\n```\nSign in"}) {
      EXPECT_EQ(to_json(read(pasted)), expected) << pasted;
    }
  }
}

TEST(Read, KeepsNoUserHostOrFolder) {
  for (const std::string& log : kLogs) {
    EXPECT_THAT(to_json(read(log)),
                Not(AnyOf(HasSubstr("ann@"), HasSubstr("/ann"), HasSubstr("secret"))));
  }
}

TEST(Read, NamesWhatIsWrong) {
  const auto reading = [](const std::string& text) { return [=] { read(text); }; };
  EXPECT_THAT(reading("text"), fails_with("log: found no layers"));
  EXPECT_THAT(reading(std::string("\xff\xfe{\0", 4)), fails_with("UTF-16"));
  EXPECT_THAT(reading("\x1f\x8b\x08"), fails_with("gzip data is damaged"));
  EXPECT_THAT(reading(replaced(kCkPage, "2.1", "2,1")), fails_with("line 12: expected a number"));
  EXPECT_THAT(reading(replaced(kCaffeTime, "1.25", "1,25")), fails_with("no comma, got '1,25'"));
  EXPECT_THAT(reading(replaced(kTrtexec, "0.1", "-1")), fails_with("'[1].averageMs': expected"));
  EXPECT_THAT(reading(kGpuTrace.substr(0, 300)), fails_with("damaged or cut off"));
  EXPECT_THAT(reading(R"({"format": "lamina-profile", "version": 2})"), fails_with("version 2"));
}

// Whatever is still read must have every view, and come back from its own record unchanged.
TEST(Read, ReadsOrRefusesDamagedFiles) {
  std::mt19937 random(1);
  const std::vector<std::string> insertions{"", "\n", " ", "-", "9e99", "0", "[", "]", "\"", "%"};
  int read_count = 0;
  for (int trial = 0; trial < 1300; ++trial) {
    std::string text = kLogs[trial % kLogs.size()];
    for (int edit = 0; edit < 3; ++edit) {
      const size_t at = random() % text.size();
      const size_t count = random() % 12;
      text.replace(at, count, insertions[random() % insertions.size()]);
    }
    std::optional<Profile> result;
    try {
      result = read(text);
    } catch (const Error&) {
      continue;
    }
    ++read_count;
    EXPECT_THAT(to_text(*result), HasSubstr("Source"));
    EXPECT_EQ(to_json(read(to_json(*result))), to_json(*result)) << text;
  }
  EXPECT_GT(read_count, 200);
}

// The file was saved by Lamina 0.1.0, and is never to be written again.
TEST(Record, OpensVersion1Whole) {
  const std::string path = LAMINA_SOURCE_DIR "/tests/profile/version_1.json";
  const Json saved = Json::parse(std::ifstream(path)).flatten();
  const Json reopened = Json::parse(to_json(read_results(path).at(0))).flatten();
  EXPECT_GT(saved.size(), 100);
  for (const auto& [place, value] : saved.items()) EXPECT_EQ(reopened.at(place), value) << place;
}

TEST(Record, HasEdgesAndLifetimesAndSurvivesReading) {
  LoadOptions options{.threads = 1, .shapes = {{"data", {1, 3, 224, 224}}}};
  options.outputs = {"inception_3b/1x1"};
  const Profile result = profile(Session("zoo:googlenet", options), {}, {.runs = 6});
  EXPECT_EQ(to_json(read(to_json(result))), to_json(result));
  std::vector<std::string> sources;
  const LayerRecord& last_conv = result.layers.rbegin()[1];  // a copy to the output follows
  sources.reserve(last_conv.inputs.size());
  for (const int64_t row : last_conv.inputs) sources.push_back(result.layers[row].name);
  EXPECT_THAT(sources,
              ::testing::UnorderedElementsAre("inception_3a/1x1", "inception_3a/3x3",
                                              "inception_3a/5x5", "inception_3a/pool_proj"));
  for (const LayerRecord& row : result.layers) {
    int64_t alive = 0;
    for (const TensorRecord& tensor : result.tensors) {
      if (tensor.first_row <= row.index && row.index <= tensor.last_row) alive += tensor.bytes;
    }
    EXPECT_EQ(alive + *row.scratch_bytes, row.peak_bytes) << row.name;
    EXPECT_TRUE(row.timing.expected_ms);
  }
}

TEST(Record, KeepsEveryFieldOfARow) {
  const Profile result{
      .layers = {
          {.name = "conv", .device_kernels = {{"gemm", 0.5}}, .held_bytes = 12, .error = 0.25}}};
  const LayerRecord row = read(to_json(result)).layers.at(0);
  EXPECT_EQ(row.device_kernels.at(0).time_ms, 0.5);
  EXPECT_EQ(row.held_bytes, 12);
  EXPECT_EQ(row.error, 0.25);
}

TEST(Record, ExpectsTheHighestPeak) {
  EXPECT_THAT(summarize({10, 11, 15}).expected_ms, Optional(DoubleNear(11.5657, 1e-4)));
  EXPECT_THAT(summarize({2.0, 2.1, 2.2}).expected_ms, Optional(DoubleNear(2.0990, 1e-4)));
  EXPECT_EQ(summarize({1, 1, 9}).expected_ms, 1);
  EXPECT_EQ(summarize({4, 4}).expected_ms, 4);
  std::vector<double> two_peaks(700, 1.0);
  two_peaks.resize(2000, 3.0);
  EXPECT_EQ(summarize(two_peaks).expected_ms, 3);
}

TEST(Scrub, TellsPathsFromNames) {
  const auto as_text = [](const std::string& text) {
    Profile result{.model = {.name = text}};
    scrub(result);
    return result.model.name;
  };
  const auto as_name = [](const std::string& name) {
    Profile result{.layers = {{.name = name}}};
    scrub(result);
    return result.layers[0].name;
  };
  EXPECT_EQ(as_text("/data/ann/net.onnx"), "net.onnx");
  EXPECT_EQ(as_text(R"(from C:\Users\Ann Lee\net.onnx)"), "from net.onnx");
  EXPECT_EQ(as_text("-I/home/ann/include"), "-Iinclude");
  EXPECT_EQ(as_text("in /home/ann"), "in ");
  EXPECT_EQ(as_text("built by ann@10.0.0.1 and bo@lab.example"), "built by  and ");
  EXPECT_EQ(as_name("/data/ann/net.py(12): forward"), "net.py(12): forward");
  EXPECT_EQ(as_name("load /home/ann/weights"), "load weights");
  EXPECT_EQ(as_name("<lambda>@/home/ann/net.py"), "<lambda>@net.py");
  EXPECT_EQ(as_name("load /data/ann/weights.pt"), "load weights.pt");
  EXPECT_EQ(as_name("/scratch/ann/weights"), "weights");
  for (const char* text : {"resnet@fp16", "resnet@v1.5", "GNU/Linux", "CPU @ 2.30GHz", "resnet@224",
                           "a / b", "<b>a</b>"}) {
    EXPECT_EQ(as_text(text), text);
  }
  for (const char* name : {"/features/features.0/Conv", "/root/conv/Conv", "a + /fc/Gemm"}) {
    EXPECT_EQ(as_name(name), name);
  }
}

TEST(Scrub, KeepsOnlyTheLinkOfALicence) {
  Profile result{.license = "/home/ann/COPYING or https://terms.example/by/4.0 from ann@lab"};
  scrub(result);
  EXPECT_EQ(result.license, "COPYING or https://terms.example/by/4.0 from ");
}

}  // namespace
}  // namespace lamina
