// The passes of an exact resize, for AVX-512. Each gives the bytes of the general pass, or does nothing and is false.
#pragma once

#include "exact/steps.h"

namespace pixelpipe::exact {

bool resample_down_avx512(const Image& in, const Weights& weights, const Image& out, Workspace& workspace);
bool resample_across_avx512(Image& image, const Weights& weights, Workspace& workspace);

}  // namespace pixelpipe::exact
