#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "core/error.h"
#include "image/codecs.h"

namespace lamina {

StoredPicture decode_webp(std::string_view bytes) {
  const WebPData data{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  const std::shared_ptr<WebPDemuxer> chunks(WebPDemux(&data), WebPDemuxDelete);
  if (!chunks) fail("the WebP is truncated or damaged");
  if ((WebPDemuxGetI(chunks.get(), WEBP_FF_FORMAT_FLAGS) & ANIMATION_FLAG) != 0) {
    fail("the WebP is an animation, expected a still picture");
  }

  Picture picture({WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_HEIGHT),
                   WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_WIDTH)});
  const auto stride = static_cast<int>(picture.extent().width * sizeof(Pixel));
  if (WebPDecodeRGBAInto(data.bytes, data.size, reinterpret_cast<uint8_t*>(picture.row(0)),
                         picture.pixels().size_bytes(), stride) == nullptr) {
    fail("the WebP is damaged");
  }

  WebPChunkIterator exif{};
  WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif);
  return {picture, std::string(exif.chunk.bytes, exif.chunk.bytes + exif.chunk.size)};
}

}  // namespace lamina
