// The inverse DCT with instructions that multiply and add pairs. A block fills 256 bits at every stage, and is never
// transposed: the first pass combines whole vectors, and the second combines neighbours within them.
#include <algorithm>

#include "codecs/jpeg/kernels.h"
#include "common/simd.h"

#if PP_X86
namespace pixelpipe::jpeg {
namespace {

// The weights that sample x gives to the stored pair of frequencies `p`.
constexpr int32_t weights(int x, int p) { return pair(kWeights[x][2 * p], kWeights[x][2 * p + 1]); }

// For the second pass, where neighbouring elements work on different samples.
constexpr int64_t weights(int x0, int p0, int x1, int p1) {
  return static_cast<int64_t>(static_cast<uint64_t>(weights(x1, p1)) << 32 | static_cast<uint32_t>(weights(x0, p0)));
}

// The second pass leaves samples 0 1, 3 2, 7 6 and 4 5 of two rows, in turns. This puts each row in order.
constexpr uint8_t kRowOrder[16] = {0, 1, 5, 4, 12, 13, 9, 8, 2, 3, 7, 6, 14, 15, 11, 10};

PP_TARGET_AVX2 PP_INLINE __m256i times(__m256i pairs, int32_t factors) {
  return _mm256_madd_epi16(pairs, _mm256_set1_epi32(factors));
}
PP_TARGET_AVX2 PP_INLINE __m256i times(__m256i pairs, int64_t factors) {
  return _mm256_madd_epi16(pairs, _mm256_set1_epi64x(factors));
}

// rows[i] gets rows 2i and 2i + 1: their even frequencies in its low half, and their odd ones in its high half.
PP_TARGET_AVX2 PP_INLINE void transform_columns(const __m256i (&in)[4], __m256i (&rows)[4]) {
  __m256i even[4], out[8];
  for (int x = 0; x < 2; ++x) {
    const __m256i outer = _mm256_add_epi32(times(in[0], weights(x, 0)), _mm256_set1_epi32(kColumnBias));
    const __m256i inner = times(in[1], weights(x, 1));
    even[x] = _mm256_add_epi32(outer, inner);
    even[3 - x] = _mm256_sub_epi32(outer, inner);
  }
  for (int x = 0; x < 4; ++x) {
    const __m256i odd = _mm256_add_epi32(times(in[2], weights(x, 2)), times(in[3], weights(x, 3)));
    out[x] = _mm256_srai_epi32(_mm256_add_epi32(even[x], odd), kColumnShift);
    out[7 - x] = _mm256_srai_epi32(_mm256_sub_epi32(even[x], odd), kColumnShift);
  }
  for (int i = 0; i < 4; ++i) rows[i] = _mm256_packs_epi32(out[2 * i], out[2 * i + 1]);
}

// Four rows of bytes.
PP_TARGET_AVX2 PP_INLINE __m256i transform_rows(__m256i upper, __m256i lower) {
  const __m256i evens = _mm256_permute2x128_si256(upper, lower, 0x20),
                odds = _mm256_permute2x128_si256(upper, lower, 0x31);
  const __m256i swapped = _mm256_shuffle_epi32(odds, 0xB1);
  const __m256i outer =
      _mm256_add_epi32(times(_mm256_shuffle_epi32(evens, 0xA0), weights(0, 0, 1, 0)), _mm256_set1_epi32(kRowBias));
  const __m256i inner = times(_mm256_shuffle_epi32(evens, 0xF5), weights(0, 1, 1, 1));
  const __m256i even01 = _mm256_add_epi32(outer, inner), even32 = _mm256_sub_epi32(outer, inner);
  const __m256i odd01 = _mm256_add_epi32(times(odds, weights(0, 2, 1, 3)), times(swapped, weights(0, 3, 1, 2)));
  const __m256i odd32 = _mm256_add_epi32(times(odds, weights(3, 2, 2, 3)), times(swapped, weights(3, 3, 2, 2)));
  const __m256i left = _mm256_packs_epi32(_mm256_srai_epi32(_mm256_add_epi32(even01, odd01), kRowShift),
                                          _mm256_srai_epi32(_mm256_add_epi32(even32, odd32), kRowShift));
  const __m256i right = _mm256_packs_epi32(_mm256_srai_epi32(_mm256_sub_epi32(even01, odd01), kRowShift),
                                           _mm256_srai_epi32(_mm256_sub_epi32(even32, odd32), kRowShift));
  return _mm256_shuffle_epi8(_mm256_packus_epi16(left, right), load_twice(kRowOrder));
}

PP_TARGET_AVX2 PP_INLINE void store_two_rows(__m128i rows, uint8_t* out, ptrdiff_t stride) {
  store(out, rows[0]);
  store(out + stride, _mm_castsi128_pd(rows)[1]);
}

PP_TARGET_AVX512 PP_INLINE __m512i spread(int32_t factors) { return _mm512_set1_epi32(factors); }
PP_TARGET_AVX512 PP_INLINE __m512i spread(int64_t factors) { return _mm512_set1_epi64(factors); }

// As above, for two blocks.
PP_TARGET_AVX512 PP_INLINE void transform_columns(const __m512i (&in)[4], __m512i (&rows)[4]) {
  __m512i even[4], out[8];
  for (int x = 0; x < 2; ++x) {
    const __m512i outer = _mm512_dpwssd_epi32(spread(kColumnBias), in[0], spread(weights(x, 0)));
    const __m512i inner = _mm512_madd_epi16(in[1], spread(weights(x, 1)));
    even[x] = _mm512_add_epi32(outer, inner);
    even[3 - x] = _mm512_sub_epi32(outer, inner);
  }
  for (int x = 0; x < 4; ++x) {
    const __m512i odd =
        _mm512_dpwssd_epi32(_mm512_madd_epi16(in[2], spread(weights(x, 2))), in[3], spread(weights(x, 3)));
    out[x] = _mm512_srai_epi32(_mm512_add_epi32(even[x], odd), kColumnShift);
    out[7 - x] = _mm512_srai_epi32(_mm512_sub_epi32(even[x], odd), kColumnShift);
  }
  for (int i = 0; i < 4; ++i) rows[i] = _mm512_packs_epi32(out[2 * i], out[2 * i + 1]);
}

// Four rows of 16 bytes.
PP_TARGET_AVX512 PP_INLINE __m512i transform_rows(__m512i upper, __m512i lower) {
  // The quarters hold the upper rows of each block, then the lower rows of each.
  alignas(64) static constexpr std::array<uint8_t, 64> kOrder = [] {
    std::array<uint8_t, 64> order = {};
    for (int i = 0; i < 64; ++i) order[i] = i / 32 * 32 + i / 8 % 2 * 16 + kRowOrder[i / 16 % 2 * 8 + i % 8];
    return order;
  }();
  const __m512i evens = _mm512_shuffle_i64x2(upper, lower, 0x88), odds = _mm512_shuffle_i64x2(upper, lower, 0xDD);
  const __m512i swapped = _mm512_shuffle_epi32(odds, _MM_PERM_CDAB);
  const __m512i outer =
      _mm512_dpwssd_epi32(spread(kRowBias), _mm512_shuffle_epi32(evens, _MM_PERM_CCAA), spread(weights(0, 0, 1, 0)));
  const __m512i inner = _mm512_madd_epi16(_mm512_shuffle_epi32(evens, _MM_PERM_DDBB), spread(weights(0, 1, 1, 1)));
  const __m512i even01 = _mm512_add_epi32(outer, inner), even32 = _mm512_sub_epi32(outer, inner);
  const __m512i odd01 =
      _mm512_dpwssd_epi32(_mm512_madd_epi16(odds, spread(weights(0, 2, 1, 3))), swapped, spread(weights(0, 3, 1, 2)));
  const __m512i odd32 =
      _mm512_dpwssd_epi32(_mm512_madd_epi16(odds, spread(weights(3, 2, 2, 3))), swapped, spread(weights(3, 3, 2, 2)));
  const __m512i left = _mm512_packs_epi32(_mm512_srai_epi32(_mm512_add_epi32(even01, odd01), kRowShift),
                                          _mm512_srai_epi32(_mm512_add_epi32(even32, odd32), kRowShift));
  const __m512i right = _mm512_packs_epi32(_mm512_srai_epi32(_mm512_sub_epi32(even01, odd01), kRowShift),
                                           _mm512_srai_epi32(_mm512_sub_epi32(even32, odd32), kRowShift));
  return _mm512_permutexvar_epi8(_mm512_load_si512(&kOrder), _mm512_packus_epi16(left, right));
}

}  // namespace

PP_TARGET_AVX2 bool idct_avx2(const BlockRow& blocks, uint8_t* out, ptrdiff_t stride) {
  const BlockRow row = blocks;
  const __m256i ac = _mm256_setr_epi64x(~0xFFFFll, -1, -1, -1);
  __m256i largest = {};
  for (int i = 0; i < row.count; ++i, out += 8) {
    const int16_t* block = row.blocks + row.numbers[i] * kBlockSize;
    __m256i in[4], rows[4];
    for (int j = 0; j < 4; ++j) in[j] = _mm256_mullo_epi16(load256(block + 16 * j), load256(row.quant + 16 * j));
    if (row.mostly_flat && _mm256_testz_si256((in[0] & ac) | in[1] | in[2] | in[3], _mm256_set1_epi8(-1))) {
      const __m256i dc = _mm256_broadcastw_epi16(_mm256_castsi256_si128(in[0]));
      const __m256i doubled = _mm256_adds_epi16(dc, dc);
      largest |= _mm256_abs_epi16(_mm256_adds_epi16(doubled, doubled));
      const __m256i level = _mm256_srai_epi16(_mm256_add_epi16(dc, _mm256_set1_epi16(kFlatBias)), 3);
      for (int y = 0; y < 8; ++y) store(out + y * stride, _mm256_packus_epi16(level, level)[0]);
      continue;
    }
    transform_columns(in, rows);
    for (__m256i values : rows) largest |= _mm256_abs_epi16(values);
    for (int half = 0; half < 2; ++half) {
      const __m256i bytes = transform_rows(rows[2 * half], rows[2 * half + 1]);
      store_two_rows(_mm256_castsi256_si128(bytes), out + 4 * half * stride, stride);
      store_two_rows(_mm256_extracti128_si256(bytes, 1), out + (4 * half + 2) * stride, stride);
    }
  }
  return _mm256_testz_si256(largest, _mm256_set1_epi16(-kColumnLimit));
}

PP_TARGET_AVX512 bool idct_avx512(const BlockRow& blocks, uint8_t* out, ptrdiff_t stride) {
  const BlockRow row = blocks;
  constexpr int64_t kSecond = 0x0010001000100010;  // where the right block starts, four times
  const __m512i ac = _mm512_setr_epi64(~0xFFFFll, -1, -1, -1, ~0xFFFFll, -1, -1, -1);
  __m512i largest = {}, quant[4];
  for (int j = 0; j < 4; ++j) quant[j] = _mm512_broadcast_i64x4(load256(row.quant + 16 * j));
  for (int i = 0; i < row.count; i += 2, out += 16) {
    const int16_t* left = row.blocks + row.numbers[i] * kBlockSize;
    const int16_t* right = row.blocks + row.numbers[std::min(i + 1, row.count - 1)] * kBlockSize;
    __m512i in[4], rows[4];
    for (int j = 0; j < 4; ++j) {
      const __m512i both =
          _mm512_inserti64x4(_mm512_castsi256_si512(load256(left + 16 * j)), load256(right + 16 * j), 1);
      in[j] = _mm512_mullo_epi16(both, quant[j]);
    }
    if (row.mostly_flat && !_mm512_test_epi64_mask((in[0] & ac) | in[1] | in[2] | in[3], _mm512_set1_epi8(-1))) {
      const __m512i dc = _mm512_permutexvar_epi16(_mm512_setr_epi64(0, 0, kSecond, kSecond, 0, 0, 0, 0), in[0]);
      const __m512i doubled = _mm512_adds_epi16(dc, dc);
      largest |= _mm512_abs_epi16(_mm512_adds_epi16(doubled, doubled));
      const __m256i level =
          _mm256_srai_epi16(_mm256_add_epi16(_mm512_castsi512_si256(dc), _mm256_set1_epi16(kFlatBias)), 3);
      const __m128i bytes = _mm_packus_epi16(_mm256_castsi256_si128(level), _mm256_extracti128_si256(level, 1));
      for (int y = 0; y < 8; ++y) store(out + y * stride, bytes);
      continue;
    }
    transform_columns(in, rows);
    for (__m512i values : rows) largest |= _mm512_abs_epi16(values);
    for (int half = 0; half < 2; ++half) {
      const __m512i bytes = transform_rows(rows[2 * half], rows[2 * half + 1]);
      uint8_t* const to = out + 4 * half * stride;
      store(to, _mm512_castsi512_si128(bytes));
      store(to + stride, _mm512_extracti32x4_epi32(bytes, 1));
      store(to + 2 * stride, _mm512_extracti32x4_epi32(bytes, 2));
      store(to + 3 * stride, _mm512_extracti32x4_epi32(bytes, 3));
    }
  }
  return !_mm512_test_epi16_mask(largest, _mm512_set1_epi16(-kColumnLimit));
}

}  // namespace pixelpipe::jpeg
#endif
