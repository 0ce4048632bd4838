// Doubling chroma rows with a triangle filter, and halving rows for the reduced scales.
#include "codecs/jpeg/kernels.h"
#include "common/simd.h"

namespace pixelpipe::jpeg {

void halve_plain(const uint8_t* upper, const uint8_t* lower, int bias, uint8_t* out, int count) {
  for (int x = 0; x < count; ++x)
    out[x] = (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1] + bias) >> 2;
}

void blend_plain(const uint8_t* near, const uint8_t* far, int bias, uint8_t* out, int count) {
  for (int x = 0; x < count; ++x) out[x] = (3 * near[x] + far[x] + bias) >> 2;
}

void widen_plain(const uint8_t* near, const uint8_t* far, int left_bias, int right_bias, uint8_t* out, int count) {
  const auto column = [&](int x) { return 3 * near[x] + far[x]; };
  for (int x = 0; x < count; ++x) {
    out[2 * x] = (3 * column(x) + column(x - 1) + left_bias) >> 4;
    out[2 * x + 1] = (3 * column(x) + column(x + 1) + right_bias) >> 4;
  }
}

namespace {

// Bytes are split into the even and the odd ones rather than widened, which takes no shuffle at any vector size.
// Vectors are passed by reference, as the AVX2 ones have no calling convention in a function without that target.
template <typename Words>
struct Split {
  Words even, odd;

  PP_INLINE explicit Split(const uint8_t* bytes) {
    std::memcpy(&even, bytes, sizeof even);
    odd = even >> 8;
    even &= 255;
  }

  // 3 near + far.
  PP_INLINE Split(const uint8_t* near, const uint8_t* far) : Split(near) {
    const Split other(far);
    even = even * 3 + other.even;
    odd = odd * 3 + other.odd;
  }
};

using U16x16 = uint16_t __attribute__((vector_size(32)));

template <typename Words>
PP_INLINE void blend(const uint8_t* near, const uint8_t* far, uint16_t bias, uint8_t* out, int count) {
  for (int x = 0; x < count; x += sizeof(Words)) {
    const Split<Words> sum(near + x, far + x);
    const Words bytes = (sum.even + bias) >> 2 | (sum.odd + bias) >> 2 << 8;
    std::memcpy(out + x, &bytes, sizeof bytes);
  }
}

}  // namespace

PP_TARGET_VECTOR void halve_vector(const uint8_t* upper, const uint8_t* lower, int bias, uint8_t* out, int count) {
  for (int x = 0; x < count; x += 8) {
    const Split<U16x8> a(upper + 2 * x), b(lower + 2 * x);
    store(out + x, __builtin_convertvector((a.even + a.odd + b.even + b.odd + static_cast<uint16_t>(bias)) >> 2, U8x8));
  }
}

PP_TARGET_VECTOR void blend_vector(const uint8_t* near, const uint8_t* far, int bias, uint8_t* out, int count) {
  blend<U16x8>(near, far, bias, out, count);
}

PP_TARGET_VECTOR void widen_vector(const uint8_t* near, const uint8_t* far, int left_bias, int right_bias, uint8_t* out,
                                   int count) {
  for (int x = 0; x < count; x += 16) {
    const Split<U16x8> before(near + x - 1, far + x - 1), after(near + x + 1, far + x + 1);
    const auto two_bytes = [&](U16x8 left, U16x8 centre, U16x8 right) {
      return (centre * 3 + left + static_cast<uint16_t>(left_bias)) >> 4 |
             (centre * 3 + right + static_cast<uint16_t>(right_bias)) >> 4 << 8;
    };
    const U16x8 even = two_bytes(before.even, before.odd, after.even),
                odd = two_bytes(before.odd, after.even, after.odd);
    store(out + 2 * x, shuffle<0, 8, 1, 9, 2, 10, 3, 11>(even, odd));
    store(out + 2 * x + 16, shuffle<4, 12, 5, 13, 6, 14, 7, 15>(even, odd));
  }
}

#if PP_X86
PP_TARGET_AVX2 void halve_avx2(const uint8_t* upper, const uint8_t* lower, int bias, uint8_t* out, int count) {
  const __m256i ones = _mm256_set1_epi8(1);
  for (int x = 0; x < count; x += 32) {
    __m256i means[2];
    for (int half = 0; half < 2; ++half) {
      const __m256i sum = _mm256_add_epi16(_mm256_maddubs_epi16(load256(upper + 2 * x + 32 * half), ones),
                                           _mm256_maddubs_epi16(load256(lower + 2 * x + 32 * half), ones));
      means[half] = _mm256_srli_epi16(_mm256_add_epi16(sum, _mm256_set1_epi16(bias)), 2);
    }
    store256(out + x, _mm256_permute4x64_epi64(_mm256_packus_epi16(means[0], means[1]), 0xD8));
  }
}

PP_TARGET_AVX2 void blend_avx2(const uint8_t* near, const uint8_t* far, int bias, uint8_t* out, int count) {
  blend<U16x16>(near, far, bias, out, count);
}

PP_TARGET_AVX2 void widen_avx2(const uint8_t* near, const uint8_t* far, int left_bias, int right_bias, uint8_t* out,
                               int count) {
  for (int x = 0; x < count; x += 32) {
    // The two output bytes of each even sample, and of each odd one.
    __m256i both[2];
    for (int odd = 0; odd < 2; ++odd) {
      const int at = x + odd;
      const __m256i left = _mm256_add_epi16(_mm256_maddubs_epi16(load256(near + at - 1), byte_pairs(3, 9)),
                                            _mm256_maddubs_epi16(load256(far + at - 1), byte_pairs(1, 3)));
      const __m256i right = _mm256_add_epi16(_mm256_maddubs_epi16(load256(near + at), byte_pairs(9, 3)),
                                             _mm256_maddubs_epi16(load256(far + at), byte_pairs(3, 1)));
      both[odd] = _mm256_blendv_epi8(_mm256_srli_epi16(_mm256_add_epi16(left, _mm256_set1_epi16(left_bias)), 4),
                                     _mm256_slli_epi16(_mm256_add_epi16(right, _mm256_set1_epi16(right_bias)), 4),
                                     byte_pairs(0, 255));
    }
    const __m256i low = _mm256_unpacklo_epi16(both[0], both[1]), high = _mm256_unpackhi_epi16(both[0], both[1]);
    store256(out + 2 * x, _mm256_permute2x128_si256(low, high, 0x20));
    store256(out + 2 * x + 32, _mm256_permute2x128_si256(low, high, 0x31));
  }
}
#endif

}  // namespace pixelpipe::jpeg
