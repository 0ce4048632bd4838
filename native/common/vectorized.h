// Lets the compiler vectorise a plain loop for the CPU level in use. Its arithmetic is the same at every level.
#pragma once

#include "common/cpu.h"

namespace pixelpipe {

#if PP_X86
template <typename Loop>
PP_TARGET_VECTOR __attribute__((flatten)) void with_sse4(Loop loop) {
  loop();
}

template <typename Loop>
PP_TARGET_AVX2 __attribute__((flatten)) void with_avx2(Loop loop) {
  loop();
}

template <typename Loop>
PP_TARGET_AVX512 __attribute__((flatten)) void with_avx512(Loop loop) {
  loop();
}
#endif

// Runs `loop`, which should capture by value. Each level up to `kWidest` compiles it once more.
template <Level kWidest = Level::kAvx2, typename Loop>
void vectorized(Loop loop) {
#if PP_X86
  if constexpr (kWidest >= Level::kAvx512) {
    if (cpu_level() >= Level::kAvx512) return with_avx512(loop);
  }
  if (cpu_level() >= Level::kAvx2) return with_avx2(loop);
  if (cpu_level() >= Level::kVector) return with_sse4(loop);
#endif
  loop();
}

// Calls a PP_INLINE function in that way, at any level.
template <auto kLoop, typename... Arguments>
void run_loop(Arguments... arguments) {
  vectorized<Level::kAvx512>([=] { kLoop(arguments...); });
}

}  // namespace pixelpipe
