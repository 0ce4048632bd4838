#include <algorithm>

#include "codecs/jpeg/kernels.h"
#include "common/simd128.h"

namespace pixelpipe::jpeg {

int find_blocks_plain(Tokens tokens, uint16_t* starts, int16_t* differences) {
  int count = 0;
  for (int i = 0; i < tokens.count; ++i) {
    if (!(tokens.states[i - 1] & kEndOfBlock)) continue;
    starts[count] = i;
    differences[count++] = Token(tokens, i).dc_difference();
  }
  return count;
}

#if PP_VECTOR
PP_TARGET_VECTOR int find_blocks_vector(Tokens tokens, uint16_t* starts, int16_t* differences) {
  int count = 0;
  for (int from = 0; from < tokens.count; from += 64) {
    U8x16 ends[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) ends[i] = test_bit<kEndOfBlockBit>(tokens.states + from + 16 * i - 1);
    uint64_t found = bit_mask(ends);
    found &= ~uint64_t{0} >> std::max(0, from + 64 - tokens.count);
    for (; found; found &= found - 1) starts[count++] = from + __builtin_ctzll(found);
  }
  for (int i = 0; i < count; ++i) differences[i] = Token(tokens, starts[i]).dc_difference();
  return count;
}
#endif

#if PP_X86
namespace {

// Tokens are sifted this many at a time, then the few that remain are unpacked.
constexpr int kChunk = 1024;

// For each set of 8 bits, the positions of those that are set.
constexpr std::array<std::array<uint16_t, 8>, 256> kSetBits = [] {
  std::array<std::array<uint16_t, 8>, 256> table = {};
  for (int mask = 0; mask < 256; ++mask) {
    for (int bit = 0, count = 0; bit < 8; ++bit) {
      if (mask >> bit & 1) table[mask][count++] = bit;
    }
  }
  return table;
}();

// Each word has an entry's top half over the logged bits.
PP_TARGET_AVX2 PP_INLINE void unpack_differences(const uint32_t* words, int count, int16_t* out) {
  const __m256i one = _mm256_set1_epi32(1);
  for (int i = 0; i < count; i += 8) {
    const __m256i word = load256(words + i);
    const __m256i size = _mm256_srli_epi32(word, kSizeShift) & _mm256_set1_epi32(15);
    const __m256i mask = _mm256_sub_epi32(_mm256_sllv_epi32(one, size), one);
    const __m256i magnitude = word & mask;
    const __m256i last = _mm256_sub_epi32(magnitude, ~_mm256_cmpgt_epi32(magnitude, _mm256_srli_epi32(mask, 1)) & mask);
    const __m256i alone = _mm256_cmpeq_epi32(word & _mm256_set1_epi32(15 << kGapShift), __m256i{});
    const __m256i sum = _mm256_add_epi32(_mm256_srai_epi32(word, kFirstShift), last & alone);
    store(out + i, _mm_packs_epi32(_mm256_castsi256_si128(sum), _mm256_extracti128_si256(sum, 1)));
  }
}

// Tokens are sifted in whole vectors, so some that were found may lie past the end.
int drop_excess(const uint16_t* starts, int count, int tokens) {
  while (count > 0 && starts[count - 1] >= tokens) --count;
  return count;
}

}  // namespace

PP_TARGET_AVX2 int find_blocks_avx2(Tokens tokens, uint16_t* starts, int16_t* differences) {
  const __m256i top = _mm256_set1_epi32(~0u << kSizeShift);
  uint32_t words[kChunk + 8];
  int count = 0;
  U16x8 offset = {};
  for (ptrdiff_t i = 0; i < tokens.count;) {
    size_t found = 0;
    for (const ptrdiff_t end = std::min<ptrdiff_t>(i + kChunk, tokens.count); i < end; i += 8, offset += 8) {
      const __m256i before = load256(tokens.states + i - 1);
      const unsigned mask = _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_slli_epi32(before, 31 - kEndOfBlockBit)));
      const __m256i word = _mm256_blend_epi16(_mm256_cvtepu16_epi32(load<__m128i>(tokens.bits + i)),
                                              _mm256_sub_epi32(load256(tokens.states + i), before & top), 0xAA);
      const U16x8 chosen = load<U16x8>(&kSetBits[mask]);
      store256(words + found, _mm256_permutevar8x32_epi32(word, _mm256_cvtepu16_epi32(__m128i(chosen))));
      store(starts + count + found, chosen + offset);
      found += _mm_popcnt_u32(mask);
    }
    unpack_differences(words, found, differences + count);
    count += found;
  }
  return drop_excess(starts, count, tokens.count);
}

PP_TARGET_AVX512 int find_blocks_avx512(Tokens tokens, uint16_t* starts, int16_t* differences) {
  const __m512i top = _mm512_set1_epi32(~0u << kSizeShift);
  uint32_t words[kChunk + 16];
  int count = 0;
  __m256i index = _mm256_setr_epi16(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  for (ptrdiff_t i = 0; i < tokens.count;) {
    size_t found = 0;
    for (const ptrdiff_t end = std::min<ptrdiff_t>(i + kChunk, tokens.count); i < end; i += 16) {
      const __m512i before = _mm512_loadu_si512(tokens.states + i - 1);
      const __mmask16 mask = _mm512_test_epi32_mask(before, _mm512_set1_epi32(kEndOfBlock));
      const __m512i entry = _mm512_sub_epi32(_mm512_loadu_si512(tokens.states + i), before & top);
      const __m512i word = (entry & top) | _mm512_cvtepu16_epi32(load256(tokens.bits + i));
      _mm512_storeu_si512(words + found, _mm512_mask_compress_epi32(word, mask, word));
      store256(starts + count + found, _mm256_mask_compress_epi16(index, mask, index));
      index = _mm256_add_epi16(index, _mm256_set1_epi16(16));
      found += _mm_popcnt_u32(mask);
    }
    unpack_differences(words, found, differences + count);
    count += found;
  }
  return drop_excess(starts, count, tokens.count);
}
#endif

}  // namespace pixelpipe::jpeg
