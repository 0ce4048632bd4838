// Plain loops, which the compiler turns into vector code once for each CPU level.
#pragma once

#include <cstddef>
#include <cstdint>

#include "common/cpu.h"

namespace pixelpipe::exact {

#if PP_X86
template <auto kLoop, typename... Arguments>
PP_TARGET_AVX512 void run_avx512(Arguments... arguments) {
  kLoop(arguments...);
}

template <auto kLoop, typename... Arguments>
PP_TARGET_AVX2 void run_avx2(Arguments... arguments) {
  kLoop(arguments...);
}

template <auto kLoop, typename... Arguments>
PP_TARGET_VECTOR void run_sse4(Arguments... arguments) {
  kLoop(arguments...);
}
#endif

// Calls a PP_INLINE function with the instructions of the CPU level in use.
template <auto kLoop, typename... Arguments>
void run_loop(Arguments... arguments) {
#if PP_X86
  if (cpu_level() >= Level::kAvx512) return run_avx512<kLoop>(arguments...);
  if (cpu_level() >= Level::kAvx2) return run_avx2<kLoop>(arguments...);
  if (cpu_level() >= Level::kVector) return run_sse4<kLoop>(arguments...);
#endif
  kLoop(arguments...);
}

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
