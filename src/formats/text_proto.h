#pragma once

#include <google/protobuf/text_format.h>

#include <span>
#include <string>
#include <vector>

// Protobuf's text format, as people save it.
namespace lamina::text_proto {

using Position = std::pair<int, int>;  // line and column, from 0

struct UnknownField {
  Position position;
  std::string name;
  std::string owner;  // the full name of the message's type

  std::string complaint() const;
};

// Throws, naming the line, unless `bytes` is well formed. Returns the fields that the schema lacks,
// other than the `harmless` ones.
std::vector<UnknownField> parse(std::string_view bytes, google::protobuf::Message& message,
                                std::span<const std::string_view> harmless,
                                google::protobuf::TextFormat::ParseInfoTree* places = nullptr);

}  // namespace lamina::text_proto
