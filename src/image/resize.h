#pragma once

#include "image/filter.h"
#include "image/picture.h"

namespace lamina {

struct Region {
  int64_t top = 0;
  int64_t left = 0;
  Extent extent;
};

// The part `region` of the picture as resized to `extent`; the rest is never computed. With
// Pillow's filters every byte is the one that it gives, since networks were trained on those.
Picture resize(const Picture& picture, Extent extent, const Region& region,
               Interpolation interpolation);

}  // namespace lamina
