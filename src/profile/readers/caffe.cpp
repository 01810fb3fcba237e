#include <algorithm>
#include <map>
#include <utility>

#include "core/error.h"
#include "profile/readers/readers.h"
#include "profile/statistics.h"

// Caffe's and DeepDetect's start-up logs, and the times that `caffe time` prints after one.
namespace lamina::readers {
namespace {

// Follows the log of one net.
class Net {
 public:
  bool is_ended_by(const Line& line) const {
    if (line.after("Initializing net from") || (is_set_up_ && line.after("Creating "))) {
      return !layers_.empty() || !timed_.empty();
    }
    return !timed_.empty() &&
           (line.after("*** Benchmark begins") || line.after("Average time per"));
  }

  void read(const Line& line) {
    if (layers_.empty()) read_definition(line);
    read_set_up(line);
    read_times(line);
  }

  std::optional<Profile> finish() && {
    if (layers_.empty() && timed_.empty()) return std::nullopt;
    result_.model.format = "caffe";
    result_.engine.name = "Caffe";
    if (data_bytes_ > 0) {
      note(fmt::format(
          "Allocations follow Caffe's \"Memory required for data\", {} bytes in all. It "
          "counts in-place and split outputs again, and leaves out weights.",
          data_bytes_));
    }
    timed_.empty() ? finish_without_times() : finish_with_times();
    return std::move(result_);
  }

 private:
  void note(std::string text) { result_.notes.push_back(std::move(text)); }

  // The prototxt that Caffe prints has the layers' types.
  void read_definition(const Line& line) {
    const auto quoted = [](std::string_view text) { return std::string(trim(text, "\"")); };
    if (line.after("Initializing net from")) depth_ = 0;
    if (line.text.ends_with('{')) ++depth_;
    if (line.text == "}") --depth_;
    if (line.text == "force_backward: true") has_gradients_ = true;
    if (const auto name = line.after("name:"); name && depth_ <= 1) {
      (depth_ == 0 ? result_.model.name : defined_) = quoted(*name);
    }
    if (const auto type = line.after("type:"); type && depth_ == 1) {
      types_[defined_] = quoted(*type);
    }
  }

  void read_set_up(const Line& line) {
    if (const auto rest = line.after("Creating layer / name=")) {
      const Words parts = split(*rest, " / type=");
      types_.emplace(parts.front(), parts.back());  // a Scale's inner Bias comes too late to count
    } else if (const auto name = line.after("Creating Layer ")) {
      layers_.push_back({.index = std::ssize(layers_), .name = std::string(*name)});
      layers_.back().type = std::exchange(types_[layers_.back().name], "");
      if (layers_.back().type.empty() && name->ends_with("_split")) layers_.back().type = "Split";
      tops_.clear();
    } else if (line.after("Network initialization done")) {
      is_set_up_ = true;
    } else if (line.text.ends_with(" needs backward computation.")) {
      has_gradients_ = true;
    } else if (!layers_.empty() && !is_set_up_) {
      read_layer(line, layers_.back());
    }
  }

  void read_layer(const Line& line, LayerRecord& layer) {
    std::string_view link = line.after(layer.name).value_or("");
    if (remove_prefix(link, "<- ")) {
      const auto writer = writers_.find(std::string(link));
      if (writer != writers_.end()) layer.inputs.push_back(writer->second);
    } else if (remove_prefix(link, "-> ")) {
      remove_suffix(link, " (in-place)");
      writers_[tops_.emplace_back(link)] = layer.index;
    } else if (const auto dimensions = line.after("Top shape:")) {
      Shape shape;
      for (const std::string_view word : split(*dimensions)) {
        if (!word.starts_with('(')) shape.push_back(line.whole(word));
      }
      if (layer.inputs.empty() && layer.shapes.size() < tops_.size()) {
        result_.model.inputs.push_back({tops_[layer.shapes.size()], DType::f32, shape});
      }
      if (!result_.settings.batch && shape.size() > 1) result_.settings.batch = shape.front();
      layer.shapes.push_back(shape);
    } else if (const auto text = line.after("Memory required for data:")) {
      const int64_t bytes = line.whole(*text);
      if (bytes < data_bytes_) line.expected("a running total that does not fall");
      layer.allocated_bytes = bytes - data_bytes_;
      data_bytes_ = bytes;
    }
  }

  void read_times(const Line& line) {
    if (line.after("Use CPU")) result_.settings.device = "cpu";
    if (line.after("Use GPU")) result_.settings.device = "gpu";
    if (const auto count = line.after("Testing for ")) iterations_ = line.whole(split(*count)[0]);
    if (const auto ms = line.real_after(" forward-backward time:")) iteration_ms_.push_back(*ms);
    if (const auto ms = line.real_after("Average Forward-Backward:")) mean_ms_ = ms;
    for (const std::string direction : {"forward", "backward"}) {
      const std::string label = ' ' + direction + ": ";
      const size_t at = line.text.rfind(label);
      if (at == std::string::npos || !contains(line.text.substr(at), " ms")) continue;
      timed_.push_back({.name = line.text.substr(0, at),
                        .direction = direction,
                        .timing = {.time_ms = line.real(split(line.text.substr(at + 1))[1]),
                                   .repetitions = iterations_}});
    }
  }

  void finish_without_times() {
    result_.source = "Caffe start-up log";
    result_.layers = std::move(layers_);
    note("A start-up log has no times.");
    if (!is_set_up_) note("The log ends before the net is set up, so layers may be missing.");
  }

  void finish_with_times() {
    result_.source = "caffe time";
    std::vector<LayerRecord>& rows = result_.layers = std::move(timed_);
    const auto backward =
        std::stable_partition(rows.begin(), rows.end(),
                              [](const LayerRecord& row) { return row.direction == "forward"; });
    for (auto row = rows.begin(); row != rows.end(); ++row) {
      const auto place = static_cast<size_t>(row - (row < backward ? rows.begin() : backward));
      row->index = row - rows.begin();
      if (place >= layers_.size() || layers_[place].name != row->name) continue;
      const LayerRecord& layer = layers_[place];
      row->type = layer.type;
      if (row >= backward) continue;
      row->inputs = layer.inputs;
      row->shapes = layer.shapes;
      row->allocated_bytes = layer.allocated_bytes;
    }
    std::reverse(backward, rows.end());
    Timing& total = result_.total.timing;
    if (!iteration_ms_.empty()) total = summarize_by_mean(iteration_ms_);
    if (mean_ms_) total.time_ms = mean_ms_;
    if (!mean_ms_) note("The log ends before its averages, so layers may be missing.");
    if (is_set_up_ && !has_gradients_) {
      note("No layer needs a gradient, so the backward times are not the cost of training.");
    }
  }

  Profile result_;
  int depth_ = 2;        // of braces in the definition; too deep to matter until that starts
  std::string defined_;  // the layer that the definition is at
  std::map<std::string, std::string> types_;
  std::vector<LayerRecord> layers_;
  std::vector<std::string> tops_;           // of the last layer
  std::map<std::string, int64_t> writers_;  // of each blob
  int64_t data_bytes_ = 0;
  bool is_set_up_ = false;
  bool has_gradients_ = false;
  std::vector<LayerRecord> timed_;
  std::optional<int64_t> iterations_;
  std::vector<double> iteration_ms_;
  std::optional<double> mean_ms_;
};

bool repeats(const Profile& earlier, const Profile& net) {
  const auto same = [](const LayerRecord& a, const LayerRecord& b) {
    return a.name == b.name && a.shapes == b.shapes && !a.timing.time_ms && !b.timing.time_ms;
  };
  return std::equal(earlier.layers.begin(), earlier.layers.end(), net.layers.begin(),
                    net.layers.end(), same);
}

}  // namespace

Results read_caffe_log(const Log& log) {
  Results results;
  Net net;
  const auto end_net = [&] {
    const std::optional<Profile> result = std::exchange(net, {}).finish();
    if (!result) return;
    if (results.empty() || !repeats(results.back(), *result)) return results.push_back(*result);
    const std::string note = "The log sets up the same net more than once, and it is shown once.";
    if (results.back().notes.back() != note) results.back().notes.push_back(note);
  };
  for (const Line& line : log.lines) {
    if (net.is_ended_by(line)) end_net();
    net.read(line);
  }
  end_net();
  if (const Line* banner = log.find("DeepDetect [ commit ")) {
    const std::string_view commit = trim(split(banner->text, "[ commit ").back(), " ]");
    for (Profile& result : results) result.engine.libraries.emplace_back("DeepDetect", commit);
  }
  return results;
}

}  // namespace lamina::readers
