// Fast forms of torch's nearest and bilinear warps without a perspective. They give the bytes of kernels/warp.h.
#pragma once

#include "pixels/steps.h"

namespace pixelpipe::pixels {

// Returns false, with the same pixels in `image`, if the warp has no fast form at this CPU level. `row` is its first.
bool warp_affine(Image& image, const Warp& map, const WarpRow& row, Workspace& workspace);

// What follows is shared with kernels/affine.h.

// Rows are made in runs of at most this many pixels, so whatever describes columns is padded to a multiple of it.
constexpr int kAffineRun = 64;
constexpr int kTileSide = 64;

// The columns of a warp that only scales and shifts. A group of them reads one window of a source's row.
struct UprightColumns {
  int32_t* windows;  // where each group's window starts
  int32_t* picks;    // the places of two neighbours in the window, as 16-bit halves; top bits mark bytes that are zero
  float* shares;     // of the second neighbour
  float* coverages;  // how much of the blend comes from inside the image
  int count;
};

struct UprightRow {
  const uint8_t* sources[kMaxChannels][2];  // the rows above and below
  float weights[2];                         // of those, out of 2^14
  float coverage;
  uint8_t* out[kMaxChannels];
};

// A part of the output, and all that it reads of an RGB source and its border.
struct Tile {
  Rect rect;
  Rect held;
  const uint32_t* pixels;  // of `held`, with red in the lowest byte
  int stride;
  int source_width, source_height;
  bool has_border;
};

// `fill` has a level for each plane. If the warp has none, it holds zeros, and `fades` is false.
struct AffineKernels {
  int group, window;  // in pixels
  void (*upright_row)(const UprightColumns& columns, const UprightRow& row, int planes, const float* fill);
  // Writes up to kAffineRun pixels after each row.
  void (*interleave)(const Image& rgb, const Rect& part, uint32_t* out, int stride);
  void (*nearest_tile)(const Tile& tile, const WarpRow& first_row, const Image& out);
  void (*bilinear_tile)(const Tile& tile, const WarpRow& first_row, const float* fill, bool fades, const Image& out);
};

}  // namespace pixelpipe::pixels
