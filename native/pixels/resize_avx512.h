// Both passes of a resize at once, a row at a time, for CPUs that can pick any of 64 bytes in one instruction.
#pragma once

#include "pixels/floats.h"

namespace pixelpipe::pixels {

// Resizes by the workspace's taps to the bytes that the two kernels give, or straight to the floats of `writer`, which
// may be null. Does nothing and returns false below Level::kAvx512, or if the image shrinks too much.
bool resize_by_rows(const Image& in, const Image& out, Workspace& workspace, FloatWriter* writer);

}  // namespace pixelpipe::pixels
