// From planes of levels to the arrays and tensors that other libraries make of an image.
#pragma once

#include "pixels/steps.h"

namespace pixelpipe::exact {

// Writes H×W×C. The array's rows are contiguous.
void interleave(const pixels::Array& planes, uint8_t* out);

// Converts `area` pixels, with a conversion for each channel. `in` and `out` have one layout, and may be one array.
// `bypass` writes around the cache.
template <typename T>
void rescale(const T* in, const pixels::Conversion* conversions, int channels, size_t area, bool interleaved,
             bool bypass, float* out);

}  // namespace pixelpipe::exact
