#pragma once

#include "backends/cpu/conv/tiles.h"

// After a ReLU, neighbouring pixels are often zero in the same channels: in a trained ResNet-50, a
// quarter of the channels are zero in all of eight. A band of rows is packed without such entries,
// and its tiles pick the weights of the others from a list.
namespace lamina::cpu {

// A few rows that were packed together.
struct Band {
  Range rows;
  int64_t depth;         // the entries that were kept, padded with zeros to whole periods
  const int32_t* picks;  // as Tiles takes them; null if all entries were kept
};

// Which entries are not zero in some row: a bit for each, in a word for each vector.
using LiveBits = std::array<uint16_t, kMaxSlabDepth / kMaxLanes>;

struct ZeroRoutines {
  // Returns how many entries are live.
  int64_t (*find_live)(const float* data, int64_t pitch, int64_t rows, int64_t depth,
                       LiveBits& live);

  // Copies the live entries of each row, and of the gains, and lists them for the tiles. A vector
  // of zeros follows each copy and the list. `to` may be `from`.
  void (*keep_live)(const float* from, int64_t from_pitch, float* to, int64_t to_pitch,
                    int64_t rows, int64_t depth, const LiveBits& live, const float* gains,
                    float* kept_gains, int32_t* picks);
};

// Null if the instruction set has no tiles that pick.
const ZeroRoutines* zero_routines();

}  // namespace lamina::cpu
