// Which form of each kernel runs. Every level gives the same bytes.
#pragma once

#include <vector>

#if defined(__x86_64__)
#define PP_X86 1
// Mark a function with these to use the instructions of Level::kAvx2 or Level::kAvx512 in it.
#define PP_TARGET_AVX2 __attribute__((target("avx2,bmi,bmi2,lzcnt,movbe,popcnt")))
#define PP_TARGET_AVX512 \
  __attribute__((target( \
      "avx2,bmi,bmi2,lzcnt,movbe,popcnt,avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2,avx512vnni")))
#else
#define PP_X86 0
#endif

#define PP_INLINE inline __attribute__((always_inline))

namespace pixelpipe {

// Each level may use the kernels of those below it, so select with `cpu_level() >= Level::kAvx2`.
enum class Level {
  kPlain,   // the scalar reference
  kVector,  // compiler vector extensions: NEON or SSE2
  kAvx2,    // with BMI2
  kAvx512,  // with VBMI2 and VNNI: Ice Lake, Zen 4 and later
};

// The level in use: the best that this CPU has, unless one was forced.
Level cpu_level();

// Forces a level, for the whole process. Returns false, and changes nothing, if this CPU lacks it.
bool set_cpu_level(Level level);

// The levels that this CPU has, lowest first.
std::vector<Level> supported_levels();

// "plain", "vector", "avx2" or "avx512".
const char* level_name(Level level);

}  // namespace pixelpipe
