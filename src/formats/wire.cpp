#include "formats/wire.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/message_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include "core/error.h"
#include "core/limits.h"

namespace lamina::wire {
namespace {

using google::protobuf::MessageLite;
using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

CodedInputStream stream_over(std::string_view bytes) {
  if (bytes.size() > kMaxProtobufBytes) {
    fail("the file has {} bytes, but a protobuf message must be under 2 GiB", bytes.size());
  }
  return CodedInputStream(reinterpret_cast<const uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
}

void require(bool well_formed) {
  if (!well_formed) fail("the file is cut short, damaged or of another format");
}

void merge(std::string_view fields, MessageLite& message) {
  if (fields.empty()) return;
  CodedInputStream stream = stream_over(fields);
  require(message.MergePartialFromCodedStream(&stream) && stream.ConsumedEntireMessage());
}

}  // namespace

void parse(std::string_view bytes, MessageLite& message, const Intercept& intercept) {
  CodedInputStream stream = stream_over(bytes);
  const auto position = [&] { return static_cast<size_t>(stream.CurrentPosition()); };
  size_t merged = 0;
  size_t taken = 0;
  while (intercept && position() < bytes.size()) {
    const size_t start = position();
    const uint32_t tag = stream.ReadTag();
    if (WireFormatLite::GetTagWireType(tag) != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      require(WireFormatLite::SkipField(&stream, tag));
      continue;
    }
    int size = 0;
    require(stream.ReadVarintSizeAsInt(&size) && stream.Skip(size));
    const std::string_view payload = bytes.substr(position() - size, size);
    if (intercept(WireFormatLite::GetTagFieldNumber(tag), payload)) {
      if (++taken > kMaxNodes) fail("it has more than {} nodes, layers or tensors", kMaxNodes);
      merge(bytes.substr(merged, start - merged), message);
      merged = position();
    }
  }
  merge(bytes.substr(merged), message);
}

void check_size(std::string_view payload, const TensorType& type) {
  if (payload.size() != type.byte_size()) {
    fail("it has {} bytes of data, but {} {} needs {}", payload.size(), to_string(type.dtype),
         to_string(type.shape), type.byte_size());
  }
}

Tensor tensor_in(const MappedFile& file, std::string_view payload, TensorType type) {
  check_size(payload, type);
  if (payload.empty()) return Tensor::zeros(std::move(type));
  return file.tensor_at(static_cast<size_t>(payload.data() - file.bytes().data()), std::move(type));
}

}  // namespace lamina::wire
