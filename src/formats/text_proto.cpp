#include "formats/text_proto.h"

#include <google/protobuf/io/tokenizer.h>

#include <algorithm>

#include "core/error.h"
#include "core/limits.h"

namespace lamina::text_proto {
namespace {

using google::protobuf::TextFormat;

// The parser tells of each field that it skips in a warning, which ends with the name in quotes.
// The type of the message comes before that, in quotes too.
class Diagnostics final : public google::protobuf::io::ErrorCollector {
 public:
  std::string first_error;
  std::vector<UnknownField> unknown_fields;

#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int, absl::string_view text) override { error(line, text); }
  void RecordWarning(int line, int column, absl::string_view text) override {
    warning({line, column}, text);
  }
#else
  void AddError(int line, int, const std::string& text) override { error(line, text); }
  void AddWarning(int line, int column, const std::string& text) override {
    warning({line, column}, text);
  }
#endif

 private:
  void error(int line, std::string_view text) {
    if (text.starts_with("Interpreting non ascii")) {
      text =
          "a character outside quotes is not ASCII, such as a web page's no-break space or curly "
          "quote";
    }
    if (first_error.empty()) first_error = fmt::format("line {}: {}", line + 1, text);
  }

  void warning(Position position, std::string_view text) {
    text = text.substr(0, text.rfind('"'));
    const std::string_view name = text.substr(text.rfind('"') + 1);
    text.remove_prefix(text.find('"') + 1);
    const std::string_view owner = text.substr(0, text.find('"'));
    unknown_fields.push_back({position, std::string(name), std::string(owner)});
  }
};

std::string clean_text(std::string_view bytes) {
  if (bytes.find('\0') != std::string_view::npos) {
    fail("the file is binary or UTF-16, expected a network definition in UTF-8 text");
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  std::string text(bytes);
  // After a bare carriage return, a comment would swallow the rest of the network.
  for (size_t index = 0; index < text.size(); ++index) {
    if (text[index] == '\r' && text[index + 1] != '\n') text[index] = '\n';
  }
  return text;
}

}  // namespace

std::string UnknownField::complaint() const {
  return fmt::format("line {}: the field '{}' is unknown, and could change the result",
                     position.first + 1, name);
}

std::vector<UnknownField> parse(std::string_view bytes, google::protobuf::Message& message,
                                std::span<const std::string_view> harmless,
                                TextFormat::ParseInfoTree* places) {
  constexpr int kMaxNesting = 32;
  Diagnostics diagnostics;
  TextFormat::Parser parser;
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kMaxNesting);
  parser.RecordErrorsTo(&diagnostics);
  parser.WriteLocationsTo(places);
  if (!parser.ParseFromString(clean_text(at_most(kMaxProtobufBytes, bytes)), &message) ||
      !diagnostics.first_error.empty()) {
    fail("{}", diagnostics.first_error);
  }
  std::erase_if(diagnostics.unknown_fields, [&](const UnknownField& field) {
    return std::ranges::find(harmless, field.name) != harmless.end();
  });
  return std::move(diagnostics.unknown_fields);
}

}  // namespace lamina::text_proto
