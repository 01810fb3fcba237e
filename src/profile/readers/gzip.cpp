#include "profile/readers/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <memory>

#include "core/error.h"

namespace lamina::readers {
namespace {

constexpr size_t kPieceBytes = size_t{1} << 18;

template <class Take>
void inflate_in_pieces(std::string_view bytes, Take take) {
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> owner(&stream, inflateEnd);
  std::string piece(kPieceBytes, '\0');
  while (true) {
    const size_t offered = std::min(bytes.size(), kPieceBytes);
    stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream.avail_in = static_cast<uInt>(offered);
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = kPieceBytes;
    const int status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END) {
      fail("the gzip data is damaged: {}", stream.msg != nullptr ? stream.msg : "it is cut off");
    }
    bytes.remove_prefix(offered - stream.avail_in);
    take(std::string_view(piece).substr(0, kPieceBytes - stream.avail_out));
    if (status == Z_STREAM_END && !is_gzip(bytes)) return;
    if (status == Z_STREAM_END) inflateReset(&stream);  // another member follows
  }
}

}  // namespace

std::string gunzip(std::string_view bytes, size_t max_bytes) {
  size_t size = 0;
  inflate_in_pieces(bytes, [&](std::string_view piece) {
    size += piece.size();
    if (size > max_bytes) fail("expected gzip data that unpacks to at most {} bytes", max_bytes);
  });
  std::string text;
  text.reserve(size);
  inflate_in_pieces(bytes, [&](std::string_view piece) { text += piece; });
  return text;
}

}  // namespace lamina::readers
