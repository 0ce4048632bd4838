// The pass across of an exact resize, for AVX2. It gives the bytes of the general pass, or does nothing and is false.
#pragma once

#include "exact/steps.h"

namespace pixelpipe::exact {

bool resample_across_avx2(Image& image, const Weights& weights, Workspace& workspace);

}  // namespace pixelpipe::exact
