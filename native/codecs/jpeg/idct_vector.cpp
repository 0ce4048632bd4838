// The inverse DCT on 16-byte vectors.
#include <algorithm>
#include <cstdlib>

#include "codecs/jpeg/kernels.h"
#include "common/simd.h"

#if PP_VECTOR
PP_BEGIN_TARGET(PP_VECTOR_FEATURES)
namespace pixelpipe::jpeg {
namespace {

#if PP_X86
using Raw = __m128i;

PP_INLINE Raw dot_pairs(Raw a, Raw b) { return _mm_madd_epi16(a, b); }
PP_INLINE Raw add_dot_pairs(Raw sums, Raw a, Raw b) { return _mm_add_epi32(sums, dot_pairs(a, b)); }
PP_INLINE Raw pack_shorts(Raw low, Raw high) { return _mm_packs_epi32(low, high); }
PP_INLINE Raw pack_bytes(Raw low, Raw high) { return _mm_packus_epi16(low, high); }
template <int kPicks>
PP_INLINE Raw reorder(Raw v) {
  return _mm_shuffle_epi32(v, kPicks);
}

#include "codecs/jpeg/idct_pairs.h"

// Gives two rows in each vector, and adds to `largest` the bits of each magnitude after the first pass.
PP_INLINE void transform(const int16_t* block, const int16_t* quant, U16x8& largest, U8x16 (&samples)[4]) {
  Raw in[4], rows[2][4];
#pragma GCC unroll 2
  for (int half = 0; half < 2; ++half) {
    for (int j = 0, slot = 8 * half; j < 4; ++j, slot += 16) {
      in[j] = Raw(load<U16x8>(block + slot) * load<U16x8>(quant + slot));
    }
    transform_columns(in, rows[half]);
    for (Raw values : rows[half]) largest |= U16x8(_mm_abs_epi16(values));
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    samples[i] = U8x16(_mm_shuffle_epi8(transform_rows(rows[0][i], rows[1][i]), load<Raw>(kRowOrder)));
  }
}
#else
// 32-bit sums for the low and the high half of a vector.
struct Sums {
  int32x4_t low, high;

  PP_INLINE Sums operator+(Sums other) const { return {vaddq_s32(low, other.low), vaddq_s32(high, other.high)}; }
  PP_INLINE Sums operator-(Sums other) const { return {vsubq_s32(low, other.low), vsubq_s32(high, other.high)}; }
};

// The sum of values[i] * factors[i], for i from kFirst to kLast. `values` may be one vector for each i.
template <int kFirst, int kLast>
PP_INLINE Sums dot(const int16x8_t* values, int16x8_t factors) {
  const int16x8_t last = values[kLast];
  if constexpr (kFirst == kLast) {
    return {vmull_laneq_s16(vget_low_s16(last), factors, kLast), vmull_high_laneq_s16(last, factors, kLast)};
  } else {
    const Sums sums = dot<kFirst, kLast - 1>(values, factors);
    return {vmlal_laneq_s16(sums.low, vget_low_s16(last), factors, kLast),
            vmlal_high_laneq_s16(sums.high, last, factors, kLast)};
  }
}

PP_INLINE int16x8_t descaled(Sums sums) {
  return vqrshrn_high_n_s32(vqrshrn_n_s32(sums.low, kColumnShift), sums.high, kColumnShift);
}

// For each i, what samples 0 to 3 take of frequency i, and then of frequency 4 + i.
constexpr std::array<int16_t, 32> kRowWeights = [] {
  std::array<int16_t, 32> weights = {};
  for (int i = 0; i < 32; ++i) weights[i] = kWeights[i % 4][i / 8 + i / 4 % 2 * 4];
  return weights;
}();

// Samples 0 to 3 and 7 to 4, with two bits of fraction. Frequencies are the factors here, so nothing is transposed.
template <int... kRest>
PP_INLINE int16x8_t transform_row(int16x8_t row) {
  const int16x8_t first = vld1q_s16(kRowWeights.data());
  int32x4_t even = vmull_laneq_s16(vget_low_s16(first), row, 0), odd = vmull_high_laneq_s16(first, row, 4);
  ((even = vmlal_laneq_s16(even, vget_low_s16(vld1q_s16(&kRowWeights[8 * kRest])), row, kRest)), ...);
  ((odd = vmlal_high_laneq_s16(odd, vld1q_s16(&kRowWeights[8 * kRest]), row, 4 + kRest)), ...);
  return vsubhn_high_s32(vaddhn_s32(even, odd), even, odd);
}

PP_INLINE void transform(const int16_t* block, const int16_t* quant, U16x8& largest, U8x16 (&samples)[4]) {
  int16x8_t in[8], rows[8];
#pragma GCC unroll 4
  for (int j = 0; j < 4; ++j) {
    const int16x8x2_t values = vld2q_s16(block + 16 * j), steps = vld2q_s16(quant + 16 * j);
    for (int i = 0; i < 2; ++i) in[2 * j + i] = int16x8_t(U16x8(values.val[i]) * U16x8(steps.val[i]));
  }
#pragma GCC unroll 2
  for (int x = 0; x < 2; ++x) {
    const int16x8_t weights = vld1q_s16(kWeights[x]);
    const Sums outer = dot<0, 1>(in, weights), inner = dot<2, 3>(in, weights);
#pragma GCC unroll 2
    for (int side = 0; side < 2; ++side) {
      const int y = side ? 3 - x : x;
      const Sums even = side ? outer - inner : outer + inner, odd = dot<4, 7>(in, vld1q_s16(kWeights[y]));
      rows[y] = descaled(even + odd);
      rows[7 - y] = descaled(even - odd);
    }
  }
  const uint8x16_t order = {0, 1, 2, 3, 7, 6, 5, 4, 8, 9, 10, 11, 15, 14, 13, 12};
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    largest |= U16x8(vabsq_s16(rows[2 * i])) | U16x8(vabsq_s16(rows[2 * i + 1]));
    const int8x8_t upper = vqrshrn_n_s16(transform_row<1, 2, 3>(rows[2 * i]), kRowShift - 16);
    const int8x16_t both = vqrshrn_high_n_s16(upper, transform_row<1, 2, 3>(rows[2 * i + 1]), kRowShift - 16);
    samples[i] = U8x16(vqtbl1q_u8(uint8x16_t(both), order)) ^ 128;
  }
}
#endif

PP_INLINE bool is_zero(U16x8 values) { return (U64x2(values)[0] | U64x2(values)[1]) == 0; }

PP_INLINE bool is_flat(const int16_t* block) {
  U16x8 any = load<U16x8>(block) & ~U16x8{0xFFFF};
#pragma GCC unroll 7
  for (int i = 8; i < kBlockSize; i += 8) any |= load<U16x8>(block + i);
  return is_zero(any);
}

bool transform_blocks(const BlockRow row, uint8_t* out, ptrdiff_t stride) {
  U16x8 largest = {};
  for (int i = 0; i < row.count; ++i, out += 8) {
    const int16_t* block = row.blocks + row.numbers[i] * kBlockSize;
    U8x16 samples[4];
    if (row.mostly_flat && is_flat(block)) {
      const int dc = static_cast<int16_t>(block[0] * row.quant[0]);
      if (4 * std::abs(dc) >= kColumnLimit) return false;
      for (U8x16& rows : samples) rows = U8x16{} + static_cast<uint8_t>(std::clamp((dc + kFlatBias) >> 3, 0, 255));
    } else {
      transform(block, row.quant, largest, samples);
    }
#pragma GCC unroll 8
    for (int y = 0; y < 8; ++y) store(out + y * stride, U64x2(samples[y / 2])[y % 2]);
  }
  return is_zero(largest & static_cast<uint16_t>(-kColumnLimit));
}

}  // namespace
}  // namespace pixelpipe::jpeg
PP_END_TARGET

bool pixelpipe::jpeg::idct_vector(const BlockRow& row, uint8_t* out, ptrdiff_t stride) {
  return transform_blocks(row, out, stride);
}
#endif
