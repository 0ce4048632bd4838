// The inverse DCT of two blocks at a time, for AVX2 and for AVX-512.
#include <algorithm>

#include "codecs/jpeg/kernels.h"
#include "common/simd.h"

#if PP_X86
namespace pixelpipe::jpeg {
namespace {

PP_BEGIN_TARGET(PP_AVX2_FEATURES)
namespace avx2 {

using Raw = __m256i;

PP_INLINE Raw dot_pairs(Raw a, Raw b) { return _mm256_madd_epi16(a, b); }
PP_INLINE Raw add_dot_pairs(Raw sums, Raw a, Raw b) { return _mm256_add_epi32(sums, dot_pairs(a, b)); }
PP_INLINE Raw pack_shorts(Raw low, Raw high) { return _mm256_packs_epi32(low, high); }
PP_INLINE Raw pack_bytes(Raw low, Raw high) { return _mm256_packus_epi16(low, high); }
template <int kPicks>
PP_INLINE Raw reorder(Raw v) {
  return _mm256_shuffle_epi32(v, kPicks);
}

#include "codecs/jpeg/idct_pairs.h"

PP_INLINE bool are_flat(const int16_t* left, const int16_t* right) {
  Raw any = (load256(left) | load256(right)) & _mm256_setr_epi64x(~0xFFFFll, -1, -1, -1);
  for (int i = 16; i < kBlockSize; i += 16) any |= load256(left + i) | load256(right + i);
  return _mm256_testz_si256(any, any);
}

// Eight coefficients of each block, times their steps.
PP_INLINE Raw dequantized(const int16_t* left, const int16_t* right, const int16_t* quant) {
  return _mm256_mullo_epi16(_mm256_set_m128i(load<__m128i>(right), load<__m128i>(left)), load_twice(quant));
}

// Each lane has two rows of its block.
PP_INLINE void store_two_rows(Raw bytes, uint8_t* out, ptrdiff_t stride) {
  const Raw rows = _mm256_permute4x64_epi64(bytes, 0xD8);
  store(out, _mm256_castsi256_si128(rows));
  store(out + stride, _mm256_extracti128_si256(rows, 1));
}

}  // namespace avx2
PP_END_TARGET

PP_BEGIN_TARGET(PP_AVX512_FEATURES)
namespace avx512 {

using Raw = __m512i;

PP_INLINE Raw dot_pairs(Raw a, Raw b) { return _mm512_madd_epi16(a, b); }
PP_INLINE Raw add_dot_pairs(Raw sums, Raw a, Raw b) { return _mm512_dpwssd_epi32(sums, a, b); }
PP_INLINE Raw pack_shorts(Raw low, Raw high) { return _mm512_packs_epi32(low, high); }
PP_INLINE Raw pack_bytes(Raw low, Raw high) { return _mm512_packus_epi16(low, high); }
template <int kPicks>
PP_INLINE Raw reorder(Raw v) {
  return _mm512_shuffle_epi32(v, static_cast<_MM_PERM_ENUM>(kPicks));
}

#include "codecs/jpeg/idct_pairs.h"

// The lanes hold the upper rows of each block, then the lower rows of each.
alignas(64) constexpr std::array<uint8_t, 64> kOrder = [] {
  std::array<uint8_t, 64> order = {};
  for (int i = 0; i < 64; ++i) order[i] = i / 32 * 32 + i / 8 % 2 * 16 + kRowOrder[i / 16 % 2 * 8 + i % 8];
  return order;
}();

// Four rows of 16 bytes.
PP_INLINE Raw four_rows(Raw upper, Raw lower) {
  const Raw evens = _mm512_shuffle_i64x2(upper, lower, 0x88), odds = _mm512_shuffle_i64x2(upper, lower, 0xDD);
  return _mm512_permutexvar_epi8(_mm512_load_si512(&kOrder), transform_rows(evens, odds));
}

}  // namespace avx512
PP_END_TARGET

}  // namespace

PP_TARGET_AVX2 bool idct_avx2(const BlockRow& blocks, uint8_t* out, ptrdiff_t stride) {
  using namespace avx2;
  const BlockRow row = blocks;
  Raw largest = {};
  for (int i = 0; i < row.count; i += 2, out += 16) {
    const int16_t* left = row.blocks + row.numbers[i] * kBlockSize;
    const int16_t* right = row.blocks + row.numbers[std::min(i + 1, row.count - 1)] * kBlockSize;
    if (row.mostly_flat && are_flat(left, right)) {
      const Raw dc = _mm256_shuffle_epi8(dequantized(left, right, row.quant), byte_pairs(0, 1));
      const Raw doubled = _mm256_adds_epi16(dc, dc);
      largest |= _mm256_abs_epi16(_mm256_adds_epi16(doubled, doubled));
      const Raw level = _mm256_srai_epi16(_mm256_add_epi16(dc, _mm256_set1_epi16(kFlatBias)), 3);
      const __m128i bytes = _mm_packus_epi16(_mm256_castsi256_si128(level), _mm256_extracti128_si256(level, 1));
      for (int y = 0; y < 8; ++y) store(out + y * stride, bytes);
      continue;
    }
    Raw in[4], rows[2][4];
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half) {
      for (int j = 0, at = 8 * half; j < 4; ++j, at += 16) in[j] = dequantized(left + at, right + at, row.quant + at);
      transform_columns(in, rows[half]);
      for (Raw values : rows[half]) largest |= _mm256_abs_epi16(values);
    }
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) {
      const Raw bytes = _mm256_shuffle_epi8(transform_rows(rows[0][j], rows[1][j]), load_twice(kRowOrder));
      store_two_rows(bytes, out + 2 * j * stride, stride);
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
    avx512::transform_columns(in, rows);
    for (int half = 0; half < 2; ++half) {
      const __m512i bytes = avx512::four_rows(rows[2 * half], rows[2 * half + 1]);
      uint8_t* const to = out + 4 * half * stride;
      store(to, _mm512_castsi512_si128(bytes));
      store(to + stride, _mm512_extracti32x4_epi32(bytes, 1));
      store(to + 2 * stride, _mm512_extracti32x4_epi32(bytes, 2));
      store(to + 3 * stride, _mm512_extracti32x4_epi32(bytes, 3));
    }
    for (__m512i values : rows) largest |= _mm512_abs_epi16(values);
  }
  return !_mm512_test_epi16_mask(largest, _mm512_set1_epi16(-kColumnLimit));
}

}  // namespace pixelpipe::jpeg
#endif
