// Cuts an image into the rows of floats that Qwen's vision models take.
#pragma once

#include "pixels/kernels.h"

namespace pixelpipe::pixels {

struct Patching {
  int side;    // of a patch, in pixels
  int merge;   // patches are listed in squares of this many along a side
  int frames;  // copies of each channel of a patch
};

// `planes` is contiguous, and its sides are multiples of side * merge. Each patch becomes channels × frames × side ×
// side floats of `out`, by its channel's conversion.
void write_patches(const uint8_t* planes, int channels, int height, int width, const Patching& patching,
                   const Conversion* conversions, float* out);

}  // namespace pixelpipe::pixels
