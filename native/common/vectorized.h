// Lets the compiler vectorise a plain loop for the CPU level in use.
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
#endif

// Runs `loop`, which should capture by value. Its arithmetic is the same at every level.
template <typename Loop>
void vectorized(Loop loop) {
#if PP_X86
  if (cpu_level() >= Level::kAvx2) return with_avx2(loop);
  if (cpu_level() >= Level::kVector) return with_sse4(loop);
#endif
  loop();
}

}  // namespace pixelpipe
