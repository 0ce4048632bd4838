// Which form of each kernel runs. Every level gives the same bytes.
#pragma once

#include <string_view>
#include <vector>

#define PP_PRAGMA(text) _Pragma(#text)

#if defined(__x86_64__)
#define PP_X86 1
#define PP_VECTOR_FEATURES "sse4.2,popcnt"
#define PP_AVX2_FEATURES "avx2,bmi,bmi2,lzcnt,movbe,popcnt"
#define PP_AVX512_FEATURES \
  "avx2,bmi,bmi2,lzcnt,movbe,popcnt,avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2,avx512vnni,gfni"
// Mark a function with one of these to use the instructions of that level in it.
#define PP_TARGET_VECTOR __attribute__((target(PP_VECTOR_FEATURES)))
#define PP_TARGET_AVX2 __attribute__((target(PP_AVX2_FEATURES)))
#define PP_TARGET_AVX512 __attribute__((target(PP_AVX512_FEATURES)))
// The same for all the functions between the two. Other headers must be included before.
#ifdef __clang__
#define PP_BEGIN_TARGET(features) \
  PP_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define PP_END_TARGET PP_PRAGMA(clang attribute pop)
#else
#define PP_BEGIN_TARGET(features) PP_PRAGMA(GCC push_options) PP_PRAGMA(GCC target(features))
#define PP_END_TARGET PP_PRAGMA(GCC pop_options)
#endif
#else
#define PP_X86 0
#define PP_TARGET_VECTOR
#define PP_BEGIN_TARGET(features)
#define PP_END_TARGET
#endif

#if defined(__aarch64__)
#define PP_NEON 1
#else
#define PP_NEON 0
#endif

// Whether Level::kVector is built.
#define PP_VECTOR (PP_X86 || PP_NEON)

#define PP_INLINE inline __attribute__((always_inline))

namespace pixelpipe {

// Each level may use the kernels of those below it, so select with `cpu_level() >= Level::kAvx2`.
enum class Level {
  kPlain,   // the scalar reference
  kVector,  // 16 bytes at a time: NEON, or SSE4.2
  kAvx2,    // with BMI2
  kAvx512,  // with VBMI2, VNNI and GFNI: Ice Lake, Zen 4 and later
};

// The level in use: the best that this CPU has and PIXELPIPE_CPU allows, unless one was forced. Throws as level_up_to.
Level cpu_level();

// The best level of this CPU that is no higher than the one that `name` gives, if it gives one. For an unknown name it
// throws std::domain_error, which no caller takes for the fault of an image.
Level level_up_to(std::string_view name);

// Forces a level, for the whole process. Returns false, and changes nothing, if this CPU lacks it.
bool set_cpu_level(Level level);

// The levels that this CPU has, lowest first.
std::vector<Level> supported_levels();

// "plain", "vector", "avx2" or "avx512".
const char* level_name(Level level);

}  // namespace pixelpipe
