#pragma once

#include <functional>
#include <string_view>

#include "core/mapped_file.h"

namespace google::protobuf {
class MessageLite;
}

// Parses a mapped protobuf file without copying, or even touching, the weights in it.
namespace lamina::wire {

// Is offered each length-delimited field: a nested message, bytes, or packed numbers. It returns
// true for a field that it deals with itself, by a nested `parse` or by keeping the payload's
// place.
using Intercept = std::function<bool(int number, std::string_view payload)>;

// Merges into `message` the fields of `bytes` that `intercept` does not take. While `intercept`
// runs, `message` may still lack earlier fields.
// Throws if the bytes are malformed. Required fields are not checked.
void parse(std::string_view bytes, google::protobuf::MessageLite& message,
           const Intercept& intercept = {});

// Throws unless the elements in `payload` fill `type` exactly.
void check_size(std::string_view payload, const TensorType& type);

// The elements in `payload`, which lies within the file's bytes, as a deferred tensor. Checks their
// size.
Tensor tensor_in(const MappedFile& file, std::string_view payload, TensorType type);

}  // namespace lamina::wire
