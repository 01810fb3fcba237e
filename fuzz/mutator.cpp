// Changes that leave a file well formed, so that most inputs get past the parser.
#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <random>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t max_size);

namespace lamina::fuzz {
namespace {

using Field = google::protobuf::UnknownField;
using Fields = google::protobuf::UnknownFieldSet;

bool is_text(std::string_view bytes) {
  return std::ranges::none_of(bytes, [](uint8_t byte) { return byte < '\t'; });
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  std::string mutate(const std::string& bytes) {
    if (below(8) == 0) return blindly(bytes);
    if (is_text(bytes)) return as_text(bytes);
    // A prototxt that starts with a comment may be followed by a zero and its weights.
    if (const size_t end = bytes.find('\0'); bytes.starts_with("#") && end != bytes.npos) {
      const std::string text = bytes.substr(0, end);
      const std::string weights = bytes.substr(end + 1);
      return below(2) == 0 ? as_text(text) + '\0' + weights : text + '\0' + as_message(weights);
    }
    return as_message(bytes);
  }

 private:
  size_t below(size_t limit) { return random_() % std::max<size_t>(limit, 1); }

  int64_t integer() {
    constexpr std::array kBits{8, 12, 15, 16, 20, 24, 30, 31, 32, 40, 46, 62, 63};
    if (below(3) > 0) return static_cast<int64_t>(below(13)) - 3;
    const uint64_t edge = (uint64_t{1} << kBits[below(kBits.size())]) - below(2);
    return static_cast<int64_t>(below(5) == 0 ? -edge : edge);
  }

  const char* real() {
    constexpr std::array kReals{"nan", "inf", "-inf", "1e38", "1e308", "1e-40", "0.5", "1e17", "0"};
    return kReals[below(kReals.size())];
  }

  static std::string blindly(std::string bytes) {
    constexpr size_t kMaxGrowth = 64;
    const size_t size = bytes.size();
    bytes.resize(size + kMaxGrowth);
    bytes.resize(LLVMFuzzerMutate(bytes.data(), size, bytes.size()));
    return bytes;
  }

  // The start and length of some run of these characters.
  std::pair<size_t, size_t> run_of(const std::string& text, const char* characters) {
    const size_t start = std::min(text.find_first_of(characters, below(text.size())), text.size());
    return {start, std::min(text.find_first_not_of(characters, start), text.size()) - start};
  }

  // Likewise of the text from one `open` to the next `close`.
  std::pair<size_t, size_t> span_of(const std::string& text, const char* open, const char* close) {
    const size_t start = std::min(text.find_first_of(open, below(text.size())), text.size());
    return {start, std::min(text.find_first_of(close, start + 1), text.size()) - start};
  }

  std::string as_text(std::string text) {
    if (below(2) == 0) {
      const auto [start, length] = run_of(text, "0123456789.-");
      return text.replace(start, length, below(6) == 0 ? real() : std::to_string(integer()));
    }
    const char* marks = std::array{"\n", "\n", ",", "\"'"}[below(4)];
    const auto [start, length] = span_of(text, marks, marks);
    const auto [other, other_length] = span_of(text, marks, marks);
    switch (below(4)) {
      case 0: return text.erase(start, length);
      case 1: return text.insert(start, text.substr(other, other_length));
      case 2: return text.replace(start, length, text.substr(other, other_length));
      default: return text.replace(start, length, blindly(text.substr(start, length)));
    }
  }

  // Overwrites one of what may be a tensor's elements.
  std::string as_elements(std::string bytes) {
    const size_t width = bytes.size() % 8 == 0 && below(2) == 0 ? 8 : 4;
    const int64_t whole = integer();
    const float fraction = std::strtof(real(), nullptr);
    const void* value = width == 4 && below(3) == 0 ? static_cast<const void*>(&fraction) : &whole;
    std::memcpy(&bytes[below(bytes.size() / width) * width], value, width);
    return bytes;
  }

  std::string as_message(const std::string& bytes) {
    Fields fields;
    if (!fields.ParseFromString(bytes) || fields.empty()) {
      const bool may_be_elements = !bytes.empty() && bytes.size() % 4 == 0 && !is_text(bytes);
      return may_be_elements && below(4) > 0 ? as_elements(bytes) : blindly(bytes);
    }
    // Small fields at the top, such as the producer's name, are not worth an equal share.
    int index = below(fields.field_count());
    if (const int other = below(fields.field_count());
        weight(fields.field(other)) > weight(fields.field(index)) && below(2) == 0) {
      index = other;
    }
    switch (below(24)) {
      case 0: fields.DeleteSubrange(index, 1); break;
      case 1: fields.AddField(Field(fields.field(index))); break;
      case 2: fields.AddVarint(1 + below(20), integer()); break;
      default: change(*fields.mutable_field(index));
    }
    std::string changed;
    return fields.SerializeToString(&changed) ? changed : bytes;
  }

  static size_t weight(const Field& field) {
    return field.type() == Field::TYPE_LENGTH_DELIMITED ? field.length_delimited().size() : 0;
  }

  void change(Field& field) {
    switch (field.type()) {
      case Field::TYPE_VARINT: return field.set_varint(integer());
      case Field::TYPE_FIXED32:
        return field.set_fixed32(std::bit_cast<uint32_t>(std::strtof(real(), nullptr)));
      case Field::TYPE_LENGTH_DELIMITED:
        return field.set_length_delimited(payload(std::string(field.length_delimited())));
      default: return;
    }
  }

  // Names of ops, attributes and tensors are swapped for those met before.
  std::string payload(const std::string& bytes) {
    static std::array<std::string, 512> names;
    const bool is_name = std::ranges::all_of(bytes, [](char byte) { return byte >= ' '; });
    if (!is_name) return as_message(bytes);
    names[below(names.size())] = bytes;
    return below(4) == 0 ? blindly(bytes) : names[below(names.size())];
  }

  std::mt19937 random_;
};

}  // namespace
}  // namespace lamina::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t max_size, unsigned seed) {
  return lamina::fuzz::Mutator(seed).mutate({data, size}).copy(data, max_size);
}
