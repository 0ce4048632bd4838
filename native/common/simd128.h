// What compilers' vector extensions lack, on 16 bytes, in SSE4.2 and in NEON. Callers need PP_TARGET_VECTOR.
#pragma once

#include "common/simd.h"

#if PP_X86
PP_BEGIN_TARGET(PP_VECTOR_FEATURES)
namespace pixelpipe {

// The low or the high eight bytes.
PP_INLINE I16x8 widened(U8x16 bytes, bool high) {
  return I16x8(high ? _mm_unpackhi_epi8(__m128i(bytes), __m128i{}) : _mm_cvtepu8_epi16(__m128i(bytes)));
}

// The same, taken as signed and doubled.
PP_INLINE I16x8 doubled(U8x16 bytes, bool high) {
  return I16x8(high ? _mm_unpackhi_epi8(__m128i{}, __m128i(bytes)) : _mm_unpacklo_epi8(__m128i{}, __m128i(bytes))) >> 7;
}

// Each is clamped to a byte.
PP_INLINE U8x16 pack_bytes(I16x8 low, I16x8 high) { return U8x16(_mm_packus_epi16(__m128i(low), __m128i(high))); }

// a * factor / 2^15, rounded.
PP_INLINE I16x8 scaled(I16x8 a, int16_t factor) { return I16x8(_mm_mulhrs_epi16(__m128i(a), _mm_set1_epi16(factor))); }

// (a * factor_a + b * factor_b) / 2^16, rounded.
PP_INLINE I16x8 weighted(I16x8 a, int16_t factor_a, I16x8 b, int16_t factor_b) {
  const __m128i factors = _mm_set1_epi32(pair(factor_a, factor_b));
  const I32x4 low = I32x4(_mm_madd_epi16(_mm_unpacklo_epi16(__m128i(a), __m128i(b)), factors));
  const I32x4 high = I32x4(_mm_madd_epi16(_mm_unpackhi_epi16(__m128i(a), __m128i(b)), factors));
  return I16x8(_mm_packs_epi32(__m128i((low + 0x8000) >> 16), __m128i((high + 0x8000) >> 16)));
}

// 2^size - 1, for sizes below 16.
PP_INLINE I16x8 low_bits(I16x8 sizes) {
  const __m128i low = _mm_setr_epi8(0, 1, 3, 7, 15, 31, 63, 127, -1, -1, -1, -1, -1, -1, -1, -1);
  const __m128i high = _mm_setr_epi8(0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 3, 7, 15, 31, 63, 127);
  return I16x8(_mm_shuffle_epi8(low, __m128i(sizes)) | _mm_shuffle_epi8(high, __m128i(sizes << 8)));
}

// table[index], for indices below 64.
PP_INLINE U8x16 look_up64(const uint8_t* table, U8x16 indices) {
  __m128i quarter[4];
  for (int i = 0; i < 4; ++i) quarter[i] = _mm_shuffle_epi8(load<__m128i>(table + 16 * i), __m128i(indices));
  const __m128i bit4 = _mm_slli_epi16(__m128i(indices), 3), bit5 = _mm_slli_epi16(__m128i(indices), 2);
  return U8x16(_mm_blendv_epi8(_mm_blendv_epi8(quarter[0], quarter[1], bit4),
                               _mm_blendv_epi8(quarter[2], quarter[3], bit4), bit5));
}

// Bit kBit of each of 16 numbers, as a byte of ones or zeros.
template <int kBit>
PP_INLINE U8x16 test_bit(const uint32_t* numbers) {
  __m128i tops[4];
  for (int i = 0; i < 4; ++i) tops[i] = _mm_slli_epi32(load<__m128i>(numbers + 4 * i), 31 - kBit);
  const __m128i bytes = _mm_packs_epi16(_mm_packs_epi32(tops[0], tops[1]), _mm_packs_epi32(tops[2], tops[3]));
  return U8x16(_mm_cmplt_epi8(bytes, __m128i{}));
}

// A bit for each of 64 such bytes.
PP_INLINE uint64_t bit_mask(const U8x16 (&truths)[4]) {
  uint64_t mask = 0;
  for (int i = 0; i < 4; ++i) mask |= static_cast<uint64_t>(_mm_movemask_epi8(__m128i(truths[i]))) << 16 * i;
  return mask;
}

}  // namespace pixelpipe
PP_END_TARGET

#elif PP_NEON
namespace pixelpipe {

PP_INLINE I16x8 widened(U8x16 bytes, bool high) {
  return I16x8(high ? vmovl_high_u8(uint8x16_t(bytes)) : vmovl_u8(vget_low_u8(uint8x16_t(bytes))));
}

PP_INLINE I16x8 doubled(U8x16 bytes, bool high) {
  return I16x8(high ? vshll_high_n_s8(int8x16_t(bytes), 1) : vshll_n_s8(vget_low_s8(int8x16_t(bytes)), 1));
}

PP_INLINE U8x16 pack_bytes(I16x8 low, I16x8 high) {
  return U8x16(vqmovun_high_s16(vqmovun_s16(int16x8_t(low)), int16x8_t(high)));
}

PP_INLINE I16x8 scaled(I16x8 a, int16_t factor) { return I16x8(vqrdmulhq_n_s16(int16x8_t(a), factor)); }

PP_INLINE I16x8 weighted(I16x8 a, int16_t factor_a, I16x8 b, int16_t factor_b) {
  const int32x4_t low =
      vmlal_n_s16(vmull_n_s16(vget_low_s16(int16x8_t(a)), factor_a), vget_low_s16(int16x8_t(b)), factor_b);
  const int32x4_t high = vmlal_high_n_s16(vmull_high_n_s16(int16x8_t(a), factor_a), int16x8_t(b), factor_b);
  return I16x8(vrshrn_high_n_s32(vrshrn_n_s32(low, 16), high, 16));
}

PP_INLINE I16x8 low_bits(I16x8 sizes) { return ~I16x8(vshlq_s16(vdupq_n_s16(-1), int16x8_t(sizes))); }

PP_INLINE U8x16 look_up64(const uint8_t* table, U8x16 indices) {
  return U8x16(vqtbl4q_u8(vld1q_u8_x4(table), uint8x16_t(indices)));
}

template <int kBit>
PP_INLINE U8x16 test_bit(const uint32_t* numbers) {
  const uint8x16_t bytes = vld4q_u8(reinterpret_cast<const uint8_t*>(numbers)).val[kBit / 8];
  return U8x16(vtstq_u8(bytes, vdupq_n_u8(1 << kBit % 8)));
}

PP_INLINE uint64_t bit_mask(const U8x16 (&truths)[4]) {
  const U8x16 bits = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
  const uint8x16_t nibbles = vpaddq_u8(vpaddq_u8(uint8x16_t(truths[0] & bits), uint8x16_t(truths[1] & bits)),
                                       vpaddq_u8(uint8x16_t(truths[2] & bits), uint8x16_t(truths[3] & bits)));
  return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(nibbles, nibbles)), 0);
}

}  // namespace pixelpipe
#endif
