// The vector types and small helpers that hand-written kernels share.
#pragma once

#include <cstdint>
#include <cstring>

#include "common/cpu.h"

#if PP_X86
// GCC 12 warns about the deliberately undefined operands in its own AVX-512 headers.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif PP_NEON
#include <arm_neon.h>
#endif

namespace pixelpipe {

using U8x8 = uint8_t __attribute__((vector_size(8)));
using U8x16 = uint8_t __attribute__((vector_size(16)));
using I16x8 = int16_t __attribute__((vector_size(16)));
using U16x8 = uint16_t __attribute__((vector_size(16)));
using I32x4 = int32_t __attribute__((vector_size(16)));
using U32x4 = uint32_t __attribute__((vector_size(16)));
using U64x2 = uint64_t __attribute__((vector_size(16)));

template <typename Vector>
PP_INLINE Vector load(const void* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

template <typename Vector>
PP_INLINE void store(void* to, Vector vector) {
  std::memcpy(to, &vector, sizeof vector);
}

// Picks elements by number from two vectors that are laid end to end.
template <int... kPicks, typename Vector>
PP_INLINE Vector shuffle(Vector left, Vector right) {
#ifdef __clang__
  return __builtin_shufflevector(left, right, kPicks...);
#else
  return __builtin_shuffle(left, right, Vector{kPicks...});  // GCC has the other only from version 12
#endif
}

// The low halves of the elements of two vectors.
template <typename Vector>
PP_INLINE I16x8 narrow(Vector left, Vector right) {
  return shuffle<0, 2, 4, 6, 8, 10, 12, 14>(I16x8(left), I16x8(right));
}

// Two 16-bit numbers as one element, for the instructions that multiply and add pairs.
constexpr int32_t pair(int low, int high) {
  return static_cast<int32_t>(static_cast<uint32_t>(high) << 16 | static_cast<uint16_t>(low));
}

#if PP_X86
PP_TARGET_AVX2 PP_INLINE __m256i load256(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}
PP_TARGET_AVX2 PP_INLINE void store256(void* to, __m256i vector) {
  _mm256_storeu_si256(static_cast<__m256i*>(to), vector);
}
PP_TARGET_AVX512 PP_INLINE __m512i load512(const void* from) { return _mm512_loadu_si512(from); }
PP_TARGET_AVX512 PP_INLINE void store512(void* to, __m512i vector) { _mm512_storeu_si512(to, vector); }
PP_TARGET_AVX2 PP_INLINE __m256i byte_pairs(int low, int high) {
  return _mm256_set1_epi16(static_cast<int16_t>(high << 8 | low));
}
// The same 16 bytes in both halves.
PP_TARGET_AVX2 PP_INLINE __m256i load_twice(const void* from) {
  return _mm256_broadcastsi128_si256(load<__m128i>(from));
}
#endif

}  // namespace pixelpipe
