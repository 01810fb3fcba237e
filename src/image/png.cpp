#include <png.h>

#include <cstring>

#include "core/error.h"
#include "image/codecs.h"

namespace lamina {
namespace {

[[noreturn]] void on_error(png_structp /*codec*/, const char* message) {
  fail("cannot decode the PNG: {}", message);
}

void on_warning(png_structp /*codec*/, const char* /*message*/) {}

void on_read(png_structp codec, png_bytep out, size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(codec));
  if (count > rest.size()) fail("the PNG is truncated");
  std::memcpy(out, rest.data(), count);
  rest.remove_prefix(count);
}

struct Reader {
  png_structp codec = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, on_error, on_warning);
  png_infop info = png_create_info_struct(codec);

  ~Reader() { png_destroy_read_struct(&codec, &info, nullptr); }
};

// The simplified interface of libpng would apply gamma and blend transparency, which the loaders
// that networks are trained with do not.
void ask_for_rgbx(png_structp codec) {
  png_set_expand(codec);
  png_set_strip_16(codec);
  png_set_gray_to_rgb(codec);
  png_set_filler(codec, 0, PNG_FILLER_AFTER);
}

// Compressed text and colour profiles are of no use, and may unpack to gigabytes.
void skip_all_but_pixels_and_exif(png_structp codec) {
  png_set_keep_unknown_chunks(codec, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
  png_set_keep_unknown_chunks(codec, PNG_HANDLE_CHUNK_AS_DEFAULT,
                              reinterpret_cast<png_const_bytep>("eXIf"), 1);
}

}  // namespace

StoredPicture decode_png(std::string_view bytes) {
  const Reader reader;
  const auto& [codec, info] = reader;
  if (info == nullptr) fail("cannot start the PNG decoder");
  png_set_read_fn(codec, &bytes, on_read);
  skip_all_but_pixels_and_exif(codec);
  png_read_info(codec, info);

  Picture picture({png_get_image_height(codec, info), png_get_image_width(codec, info)});
  ask_for_rgbx(codec);
  const int passes = png_set_interlace_handling(codec);
  png_read_update_info(codec, info);
  for (int pass = 0; pass < passes; ++pass) {
    for (int64_t y = 0; y < picture.extent().height; ++y) {
      png_read_row(codec, reinterpret_cast<png_bytep>(picture.row(y)), nullptr);
    }
  }
  png_read_end(codec, info);  // EXIF data may follow the pixels

  png_uint_32 size = 0;
  png_bytep exif = nullptr;
  png_get_eXIf_1(codec, info, &size, &exif);
  return {picture, std::string(exif, exif + size)};
}

std::string encode_png(const Picture& picture) {
  const auto [height, width] = picture.extent();
  std::vector<uint8_t> colours;
  colours.reserve(height * width * 3);
  for (const Pixel& pixel : std::span(picture.row(0), height * width)) {
    for (const uint8_t level : {pixel.red, pixel.green, pixel.blue}) colours.push_back(level);
  }
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(width),
                  .height = static_cast<png_uint_32>(height),
                  .format = PNG_FORMAT_RGB,
                  .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, colours.data(), 0, nullptr) == 0) {
    fail("cannot encode the PNG: {}", image.message);
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace lamina
