// Both passes of a resize at once, a row at a time, so that nothing leaves the cache between them.
#pragma once

#include "pixels/floats.h"

namespace pixelpipe::pixels {

// Resizes by the workspace's taps to the bytes that the two kernels give, or straight to the floats of `writer`, which
// may be null. Does nothing and returns false if the image shrinks too much for the vectors of that level.
using ResizeByRows = bool(const Image& in, const Image& out, Workspace& workspace, FloatWriter* writer);

ResizeByRows resize_by_rows_vector, resize_by_rows_avx2, resize_by_rows_avx512;

}  // namespace pixelpipe::pixels
