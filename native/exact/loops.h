// What the loops for `run_loop` share.
#pragma once

#include <cstddef>
#include <cstdint>

#include "common/vectorized.h"

namespace pixelpipe::exact {

using Levels = const uint8_t* __restrict;
using LevelsOut = uint8_t* __restrict;

template <typename Float>
PP_INLINE int truncated(Float value) {
  value = value > 0 ? value : 0;
  return static_cast<int>(value < 255 ? value : 255);
}

PP_INLINE uint8_t blended(int base, int level, float share) {
  return static_cast<uint8_t>(truncated(static_cast<float>(base) + share * static_cast<float>(level - base)));
}

}  // namespace pixelpipe::exact
