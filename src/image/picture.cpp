#include "image/picture.h"

#include <libexif/exif-data.h>

#include <memory>

#include "core/error.h"
#include "core/mapped_file.h"
#include "image/codecs.h"

namespace lamina {
namespace {

int64_t max_pixels = 250'000'000;

Tensor allocate(Extent extent) {
  if (extent.height < 1 || extent.width < 1 || extent.height > max_pixels / extent.width) {
    fail("the picture has {} pixels, expected 1 to {} in all", to_string(extent), max_pixels);
  }
  return Tensor::uninitialized({DType::u8, {extent.height, extent.width, sizeof(Pixel)}});
}

StoredPicture decode_as_stored(std::string_view bytes) {
  if (bytes.starts_with("\xff\xd8\xff")) return decode_jpeg(bytes);
  if (bytes.starts_with("\x89PNG")) return decode_png(bytes);
  if (bytes.starts_with("RIFF") && bytes.size() >= 12 && bytes.substr(8, 4) == "WEBP") {
    return decode_webp(bytes);
  }
  fail("{}, expected a JPEG, PNG or WebP picture",
       bytes.empty() ? "the file is empty" : "unknown content");
}

// From 1 to 8, or 0 where the data does not say.
int read_orientation(std::string exif) {
  if (exif.empty()) return 0;
  if (!exif.starts_with(kExifPrefix)) exif.insert(0, kExifPrefix);
  const std::shared_ptr<ExifData> data(
      exif_data_new_from_data(reinterpret_cast<const uint8_t*>(exif.data()), exif.size()),
      exif_data_unref);
  if (!data) return 0;
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 0;
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
}

Picture turn_upright(const Picture& stored, int orientation) {
  if (orientation < 2 || orientation > 8) return stored;
  const auto [height, width] = stored.extent();
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const Pixel* corner = stored.row(from_bottom ? height - 1 : 0) + (from_right ? width - 1 : 0);
  int64_t across = from_right ? -1 : 1;
  int64_t down = from_bottom ? -width : width;
  Extent extent = stored.extent();
  if (orientation >= 5) {
    std::swap(across, down);
    std::swap(extent.height, extent.width);
  }
  Picture upright(extent);
  constexpr int64_t kStrip = 64;  // columns at a time, so that a transposition stays in the cache
  for (int64_t left = 0; left < extent.width; left += kStrip) {
    const int64_t right = std::min(left + kStrip, extent.width);
    for (int64_t y = 0; y < extent.height; ++y) {
      Pixel* row = upright.row(y);
      for (int64_t x = left; x < right; ++x) row[x] = corner[y * down + x * across];
    }
  }
  return upright;
}

}  // namespace

std::string to_string(Extent extent) { return fmt::format("{}x{}", extent.height, extent.width); }

Picture::Picture(Extent extent)
    : bytes_(allocate(extent)), pixels_(reinterpret_cast<Pixel*>(bytes_.mutable_data())) {}

void limit_pixels(int64_t count) { max_pixels = std::min(max_pixels, count); }

Picture decode_picture(std::string_view bytes) {
  const StoredPicture stored = decode_as_stored(bytes);
  return turn_upright(stored.picture, read_orientation(stored.exif));
}

Picture read_picture(const std::filesystem::path& path) {
  const auto file = MappedFile::open(path);
  return with_context(path.string(), [&] { return decode_picture(file->bytes()); });
}

}  // namespace lamina
