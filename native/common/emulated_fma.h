// A fused multiply-add of four floats, for x86 CPUs that lack the instruction. It gives the same bits.
#pragma once

#include <cstdint>

#include "common/cpu.h"

#if PP_X86
#include <immintrin.h>

namespace pixelpipe {

// a + b, where an inexact sum is rounded to its odd neighbour. Rounding that to a float is like rounding the true sum.
PP_TARGET_VECTOR PP_INLINE __m128d sum_to_odd(__m128d a, __m128d b) {
  const __m128d sum = a + b, b_part = sum - a;
  const __m128d error = (a - (sum - b_part)) + (b - b_part);  // Knuth's two-sum
  const __m128i overshot = __m128i(_mm_cmplt_pd(error * sum, __m128d{}));
  const __m128i inexact = overshot | __m128i(_mm_cmpgt_pd(error * sum, __m128d{}));
  return __m128d((__m128i(sum) + overshot) | (inexact & 1));
}

// The product is exact in double precision. The sum is then rounded twice, which does harm only where the first
// rounding ends halfway between two floats.
PP_TARGET_VECTOR PP_INLINE __m128 emulated_fma(__m128 a, __m128 b, __m128 c) {
  const __m128d products[] = {_mm_cvtps_pd(a) * _mm_cvtps_pd(b),
                              _mm_cvtps_pd(_mm_movehl_ps(a, a)) * _mm_cvtps_pd(_mm_movehl_ps(b, b))};
  const __m128d addends[] = {_mm_cvtps_pd(c), _mm_cvtps_pd(_mm_movehl_ps(c, c))};
  const __m128d low = products[0] + addends[0], high = products[1] + addends[1];
  const __m128 result = _mm_movelh_ps(_mm_cvtpd_ps(low), _mm_cvtpd_ps(high));

  const __m128i dropped_bits = _mm_slli_epi32(__m128i(_mm_shuffle_ps(__m128(low), __m128(high), 0x88)), 3);
  const __m128i halfway = _mm_cmpeq_epi32(dropped_bits, _mm_set1_epi32(INT32_MIN));
  // Subnormal floats have their halfway points elsewhere. This finds magnitudes above 0 and up to 2^-126.
  const __m128i magnitude = _mm_add_epi32(_mm_slli_epi32(__m128i(result), 1), _mm_set1_epi32(INT32_MAX));
  const __m128i tiny = _mm_cmplt_epi32(magnitude, _mm_set1_epi32(INT32_MIN + (1 << 24)));
  if (__builtin_expect(_mm_movemask_epi8(halfway | tiny) == 0, true)) return result;
  return _mm_movelh_ps(_mm_cvtpd_ps(sum_to_odd(products[0], addends[0])),
                       _mm_cvtpd_ps(sum_to_odd(products[1], addends[1])));
}

}  // namespace pixelpipe
#endif
