// From planes of levels to the arrays and tensors that other libraries make of an image.
#pragma once

#include "pixels/steps.h"

namespace pixelpipe::exact {

// Writes H×W×C. The array's rows are contiguous.
void interleave(const pixels::Array& planes, uint8_t* out);

// Replaces each of `count` levels by its entry in a table of 256. It writes around the cache if `bypass` says so.
void look_up_floats(const uint8_t* levels, const float* table, bool bypass, float* out, size_t count);

// Converts `area` pixels, with a conversion for each channel. `in` and `out` have one layout.
template <typename T>
void rescale(const T* in, const pixels::Conversion* conversions, int channels, size_t area, bool interleaved,
             float* out);

}  // namespace pixelpipe::exact
