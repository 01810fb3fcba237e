#pragma once

#include <string>

#include "image/picture.h"

namespace lamina {

struct StoredPicture {
  Picture picture;   // as the file has it, which may not be upright
  std::string exif;  // empty if there is none
};

inline constexpr std::string_view kExifPrefix{"Exif\0\0", 6};

// The C libraries report errors through callbacks that must not return. Ours throw, which every
// supported platform unwinds through C frames.
StoredPicture decode_jpeg(std::string_view bytes);
StoredPicture decode_png(std::string_view bytes);
StoredPicture decode_webp(std::string_view bytes);

}  // namespace lamina
