#include "profile/read.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <memory>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "core/error.h"
#include "core/mapped_file.h"
#include "profile/readers/gzip.h"
#include "profile/readers/readers.h"
#include "profile/readers/trace.h"
#include "profile/scrub.h"

namespace lamina {
namespace {

using namespace readers;

constexpr size_t kMaxUnpackedFileBytes = size_t{4} << 30;
constexpr size_t kMaxPipedBytes = size_t{256} << 20;
constexpr size_t kMaxLogBytes = size_t{64} << 20;
constexpr size_t kMaxJsonBytes = size_t{256} << 20;  // of any but a trace

template <class Input, class... Readers>
Results first_to_read(const Input& input, Readers... candidates) {
  Results results;
  (... || !(results = candidates(input)).empty());
  return results;
}

std::string_view held(std::string_view text, size_t most) {
  if (text.size() > most) fail("expected a trace, or at most {} bytes, got {}", most, text.size());
  return text;
}

// From the first line that opens a list of objects, or an object. Empty if there is none.
std::string_view find_json(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  while (!(text = text.substr(std::min(text.find_first_not_of(kBlanks), text.size()))).empty()) {
    if (text.front() == '[' || text.front() == '{') {
      const size_t next = text.find_first_not_of(kBlanks, 1);
      if (next != text.npos && text[next] == (text.front() == '[' ? '{' : '"')) return text;
    }
    text.remove_prefix(std::min(text.find_first_of("\r\n"), text.size()));
  }
  return text;
}

Results read_json(std::string_view json) {
  if (is_trace(json)) return first_to_read(json, read_onnxruntime, read_pytorch);
  return first_to_read(Node::parse(held(json, kMaxJsonBytes)), read_record, read_ck_json,
                       read_mlmodelscope_json, read_openvino_json, read_trtexec_json);
}

Results read_text(std::string_view text) {
  remove_prefix(text, "\xef\xbb\xbf");
  if (text.empty()) fail("the file is empty");
  if (contains(text.substr(0, 64), std::string_view("\0", 1))) {
    fail("the file is binary or UTF-16, expected a profile or a log in UTF-8");
  }
  // A log may quote JSON, and a page's text may come before JSON.
  const std::string_view json = find_json(text.substr(0, kMaxLogBytes));
  const std::string_view before = text.substr(0, json.data() - text.data());
  const bool is_json_alone = !json.empty() && trim(before, " \t\r\n").empty();
  Results results;
  if (!is_json_alone && (json.empty() || text.size() <= kMaxLogBytes)) {
    results = first_to_read(Log(held(text, kMaxLogBytes)), read_ck_page, read_mlmodelscope_table,
                            read_stat_summarizer, read_tf_benchmark, read_openvino_log,
                            read_trtexec_log, read_caffe_log);
  }
  if (results.empty() && !json.empty()) results = read_json(text.substr(before.size()));
  if (results.empty()) {
    fail(
        "found no layers: expected a Lamina record, or a profile from Caffe, Collective Knowledge, "
        "TensorFlow, TFLite, MLModelScope, ONNX Runtime, PyTorch, OpenVINO or trtexec");
  }
  return results;
}

// A row's index becomes its place. An edge or a lifetime goes if a row of its is gone.
void renumber(Profile& result) {
  std::unordered_map<int64_t, int64_t> places;
  for (int64_t place = 0; LayerRecord& row : result.layers) {
    places.emplace(std::exchange(row.index, place), place);
    ++place;
  }
  const auto is_gone = [&](int64_t index) { return !places.contains(index); };
  for (LayerRecord& row : result.layers) {
    std::erase_if(row.inputs, is_gone);
    for (int64_t& input : row.inputs) input = places[input];
  }
  std::erase_if(result.tensors, [&](const TensorRecord& tensor) {
    return is_gone(tensor.first_row) || is_gone(tensor.last_row);
  });
  for (TensorRecord& tensor : result.tensors) {
    std::tie(tensor.first_row, tensor.last_row) =
        std::minmax(places[tensor.first_row], places[tensor.last_row]);
  }
}

// So that no view overflows as it adds up the rows.
void check_sums(const Profile& result) {
  double sum = result.layers_ms();
  for (const LayerRecord& row : result.layers) {
    for (const auto& count :
         {row.flops, row.traffic_bytes, row.allocated_bytes, row.weight_bytes}) {
      sum += std::abs(static_cast<double>(count.value_or(0)));
    }
  }
  if (!is_figure(sum)) fail("the rows' figures add up to {}, expected at most 1e18", sum);
}

void finish(Profile& result) {
  if (result.layers.empty() && !result.source.empty()) {
    fail("expected rows in this {}, got none", result.source);
  }
  if (result.layers.size() > kMaxRows) {
    fail("expected at most {} rows, got {}", kMaxRows, result.layers.size());
  }
  check_sums(result);
  renumber(result);
  for (LayerRecord& row : result.layers) {
    if (row.direction != "forward" && row.direction != "backward") {
      fail("row {}: expected the direction forward or backward, got '{}'", row.index,
           row.direction.substr(0, 60));
    }
    if (!result.source.empty() && row.source_layers.empty()) row.source_layers = {row.name};
  }
  scrub(result);
}

Results read_pipe(std::FILE* pipe, std::string_view name) {
  std::string bytes;
  std::array<char, 65'536> piece{};
  while (pipe != nullptr && std::ferror(pipe) == 0 && std::feof(pipe) == 0) {
    bytes.append(piece.data(), std::fread(piece.data(), 1, piece.size(), pipe));
    if (bytes.size() > kMaxPipedBytes) {
      fail("{}: expected at most {} bytes from a pipe: save it as a file", name, kMaxPipedBytes);
    }
  }
  if (pipe == nullptr || std::ferror(pipe) != 0) fail("cannot read {}", name);
  return parse_results(bytes, name, kMaxUnpackedFileBytes);
}

Results read_file(const std::string& path) {
  if (path == "-") return read_pipe(stdin, "standard input");
  if (std::error_code ignored; std::filesystem::is_fifo(path, ignored)) {
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> pipe(std::fopen(path.c_str(), "rb"),
                                                               std::fclose);
    return read_pipe(pipe.get(), path);
  }
  return parse_results(MappedFile::open(path)->bytes(), path, kMaxUnpackedFileBytes);
}

}  // namespace

std::vector<Profile> parse_results(std::string_view bytes, std::string_view name,
                                   size_t max_bytes) {
  return with_context(name, [&] {
    Results results = is_gzip(bytes) ? read_text(gunzip(bytes, max_bytes)) : read_text(bytes);
    for (Profile& result : results) finish(result);
    return results;
  });
}

std::vector<Profile> read_results(const std::filesystem::path& path) {
  const std::string name = path.string();
  const size_t mark = name.rfind('#');
  std::error_code ignored;
  if (mark == name.npos || !parse_figure(name.substr(mark + 1)) || exists(path, ignored)) {
    return read_file(name);
  }
  const std::string file = name.substr(0, mark);
  Results all = read_file(file);
  for (size_t index = 0; index < all.size(); ++index) {
    if (std::to_string(index + 1) == name.substr(mark + 1)) return {std::move(all[index])};
  }
  fail("{}: expected a result from #1 to #{}, got {}", file, all.size(), name.substr(mark));
}

}  // namespace lamina
