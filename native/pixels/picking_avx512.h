// Kernels for CPUs that can pick any of 64 bytes in one instruction. Each gives the bytes of the general kernel, or
// does nothing and returns false.
#pragma once

#include "pixels/steps.h"

namespace pixelpipe::pixels {

// A bilinear warp that only scales and shifts, so that a row of `out` comes from two rows of `in`. `in` has a border of
// one pixel around `row`'s source.
bool warp_upright(const Image& in, WarpRow row, const float* fill, const Image& out, Workspace& workspace);

bool look_up_at_once(const uint8_t* in, const uint8_t* table, uint8_t* out, size_t count);

}  // namespace pixelpipe::pixels
