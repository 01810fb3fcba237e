#include <array>
#include <cstdio>  // jpeglib.h needs FILE
#include <memory>

// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "core/error.h"
#include "image/codecs.h"

namespace lamina {
namespace {

// Encoders write about ten scans, and a small file with thousands would take hours.
constexpr int kMaxScans = 256;

[[noreturn]] void on_error(j_common_ptr codec) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  codec->err->format_message(codec, message.data());
  fail("cannot decode the JPEG: {}", message.data());
}

// The library would go on after these warnings, with made-up pixels.
void on_message(j_common_ptr codec, int level) {
  if (level >= 0) return;
  switch (codec->err->msg_code) {
    case JWRN_JPEG_EOF: fail("the JPEG is truncated");
    case JWRN_HIT_MARKER:
    case JWRN_HUFF_BAD_CODE:
    case JWRN_MUST_RESYNC: on_error(codec);
    default: break;
  }
}

void on_progress(j_common_ptr codec) {
  if (reinterpret_cast<j_decompress_ptr>(codec)->input_scan_number > kMaxScans) {
    fail("the JPEG has more than {} scans", kMaxScans);
  }
}

std::string find_exif(const jpeg_decompress_struct& codec) {
  for (const auto* marker = codec.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(kExifPrefix)) return std::string(data);
  }
  return {};
}

// JPEG files store each ink inverted, as Photoshop does: 255 is bare paper.
void inks_to_rgb(std::span<Pixel> pixels) {
  for (Pixel& pixel : pixels) {
    const auto shade = [black = pixel.unused](int ink) -> uint8_t {
      return (ink * black + 127) / 255;
    };
    pixel = {shade(pixel.red), shade(pixel.green), shade(pixel.blue), 0};
  }
}

}  // namespace

StoredPicture decode_jpeg(std::string_view bytes) {
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{.progress_monitor = on_progress};
  jpeg_decompress_struct codec{.err = jpeg_std_error(&errors)};
  errors.error_exit = on_error;
  errors.emit_message = on_message;
  jpeg_create_decompress(&codec);
  const std::shared_ptr<jpeg_decompress_struct> cleanup(&codec, jpeg_destroy_decompress);
  codec.progress = &progress;
  jpeg_mem_src(&codec, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  jpeg_save_markers(&codec, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&codec, TRUE);

  Picture picture({codec.image_height, codec.image_width});
  const bool has_inks = codec.out_color_space == JCS_CMYK;  // YCCK comes out so too
  if (!has_inks) codec.out_color_space = JCS_EXT_RGBX;
  jpeg_start_decompress(&codec);
  while (codec.output_scanline < codec.output_height) {
    auto* row = reinterpret_cast<JSAMPROW>(picture.row(codec.output_scanline));
    jpeg_read_scanlines(&codec, &row, 1);
  }
  if (has_inks) inks_to_rgb(picture.pixels());
  return {picture, find_exif(codec)};
}

}  // namespace lamina
