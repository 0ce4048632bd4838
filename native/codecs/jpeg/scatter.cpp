// The vector forms work out, for many tokens at once, what to store and where. Only the stores are left to scalar code.
#include <algorithm>

#include "codecs/jpeg/kernels.h"
#include "common/simd128.h"

namespace pixelpipe::jpeg {
namespace {

constexpr int kChunk = 256;

// Two for each token. A coefficient that is absent goes to place 0.
struct Stores {
  // Stores follow this many tokens behind the vectors, so that the CPU works at both and waits for neither.
  static constexpr int kLag = 32;

  alignas(64) uint16_t places[2][kChunk + 16];
  alignas(64) int16_t values[2][kChunk];

  // Makes those of 8 tokens. Loads are scarcer than shifts, so each serves two.
  PP_INLINE void apply(ptrdiff_t from, int16_t* blocks) const {
    for (int side = 0; side < 2; ++side) {
      uint32_t where[4], what[4];
      for (int i = 0; i < 4; ++i) {
        where[i] = load<uint32_t>(places[side] + from + 2 * i);
        what[i] = load<uint32_t>(values[side] + from + 2 * i);
      }
      for (int i = 0; i < 4; ++i) {
        blocks[where[i] & 0xFFFF] = static_cast<int16_t>(what[i]);
        blocks[where[i] >> 16] = static_cast<int16_t>(what[i] >> 16);
      }
    }
  }

  // Makes those that lag, once vectors of `step` tokens have passed `count`.
  PP_INLINE void finish(int count, int step, int16_t* blocks) {
    for (uint16_t* side : places) store(side + count, U16x8{});
    for (int i = std::max((count + step - 1) / step * step - kLag, 0); i < count; i += 8) apply(i, blocks);
  }
};

void clear(Tokens tokens, int block, int end, int16_t* blocks) {
  std::fill(blocks + (block + tokens.takes_up_block()) * kBlockSize, blocks + end * kBlockSize, 0);
}

}  // namespace

void scatter_plain(Tokens tokens, int block, int end, int16_t* blocks) {
  clear(tokens, block, end, blocks);
  for (int i = 0; i < tokens.count; ++i) {
    const Token token(tokens, i);
    if (token.first) blocks[block * kBlockSize + kSlots[token.first_index()]] = token.first;
    if (token.last) blocks[block * kBlockSize + kSlots[token.last_index()]] = token.last;
    block += token.index >= 64;
  }
}

#if PP_VECTOR
PP_TARGET_VECTOR void scatter_vector(Tokens tokens, int block, int end, int16_t* blocks) {
  clear(tokens, block, end, blocks);
  Stores stores;
  const I16x8 zero = {};
  I16x8 base = zero + static_cast<int16_t>(block * kBlockSize);
  U16x8 previous = U16x8{} + static_cast<uint16_t>(tokens.states[-1] >> 16);
  for (ptrdiff_t from = 0; from < tokens.count; from += kChunk) {
    const int count = std::min<int>(kChunk, tokens.count - from);
    for (ptrdiff_t i = 0; i < count; i += 8) {
      const U16x8 left = load<U16x8>(tokens.states + from + i), right = load<U16x8>(tokens.states + from + i + 4);
      const U16x8 sums = shuffle<1, 3, 5, 7, 9, 11, 13, 15>(left, right);
      const U16x8 entry = sums - (shuffle<7, 8, 9, 10, 11, 12, 13, 14>(previous, sums) & 0xFFFE);
      previous = sums;
      const I16x8 index = narrow(left, right) >> kIndexShift & 127;

      const I16x8 mask = low_bits(I16x8(entry >> (kSizeShift - 16) & 15));
      const I16x8 magnitude = load<I16x8>(tokens.bits + from + i) & mask;
      const I16x8 last = magnitude - (mask & ~(magnitude > mask >> 1));
      const I16x8 first = I16x8(entry) >> (kFirstShift - 16);

      const I16x8 ends = index & 64;
      U16x8 passed = U16x8(ends + shuffle<7, 8, 9, 10, 11, 12, 13, 14>(zero, ends));
      passed += shuffle<6, 7, 8, 9, 10, 11, 12, 13>(U16x8{}, passed);
      passed += shuffle<4, 5, 6, 7, 8, 9, 10, 11>(U16x8{}, passed);
      passed += U16x8(base);
      base = I16x8(shuffle<7, 7, 7, 7, 7, 7, 7, 7>(passed, passed));
      const I16x8 start = I16x8(passed - U16x8(ends));

      const I16x8 behind = index - 1, gap = I16x8(entry >> (kGapShift - 16) & 15);
      const I16x8 indices = ((behind - gap) & 63) | I16x8(U16x8(behind < 63 ? behind : zero + 63) << 8);
      const U16x8 slots = U16x8(look_up64(kSlots.data(), U8x16(indices)));
      store(stores.places[0] + i, (start | I16x8(slots & 255)) & (first != 0));
      store(stores.places[1] + i, (start | I16x8(slots >> 8)) & (last != 0));
      store(stores.values[0] + i, first);
      store(stores.values[1] + i, last);
      if (i >= Stores::kLag) stores.apply(i - Stores::kLag, blocks);
    }
    stores.finish(count, 8, blocks);
  }
}
#endif

#if PP_X86
namespace {

// The top and bottom halves of 16 states.
PP_TARGET_AVX2 PP_INLINE void split_states(const uint32_t* states, __m256i& top, __m256i& bottom) {
  const __m256i order =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
  const auto* quarters = reinterpret_cast<const __m128i*>(states);
  const __m256i left = _mm256_shuffle_epi8(_mm256_loadu2_m128i(quarters + 2, quarters), order);
  const __m256i right = _mm256_shuffle_epi8(_mm256_loadu2_m128i(quarters + 3, quarters + 1), order);
  top = _mm256_unpackhi_epi64(left, right);
  bottom = _mm256_unpacklo_epi64(left, right);
}

// kSlots of each byte, which is below 64.
PP_TARGET_AVX2 PP_INLINE __m256i look_up_slots(__m256i index) {
  __m256i quarter[4];
  for (int i = 0; i < 4; ++i) quarter[i] = _mm256_shuffle_epi8(load_twice(&kSlots[16 * i]), index);
  const __m256i bit4 = _mm256_slli_epi16(index, 3), bit5 = _mm256_slli_epi16(index, 2);
  return _mm256_blendv_epi8(_mm256_blendv_epi8(quarter[0], quarter[1], bit4),
                            _mm256_blendv_epi8(quarter[2], quarter[3], bit4), bit5);
}

}  // namespace

PP_TARGET_AVX2 void scatter_avx2(Tokens tokens, int block, int end, int16_t* blocks) {
  clear(tokens, block, end, blocks);
  // Entry s + 8 is the low byte of 2^s - 1, so entry s is its high byte.
  static constexpr uint8_t kMaskBytes[24] = {0,  0,  0,  0,   0,   0,   0,   0,   0,   1,   3,   7,
                                             15, 31, 63, 127, 255, 255, 255, 255, 255, 255, 255, 255};
  const __m256i zero = {}, one = _mm256_set1_epi16(1), fifteen = _mm256_set1_epi16(15),
                max_index = _mm256_set1_epi16(63);
  const __m256i last_word = _mm256_set1_epi16(0x0F0E);
  Stores stores;
  __m256i base = _mm256_set1_epi16(block * kBlockSize);
  __m256i previous = _mm256_set1_epi16(tokens.states[-1] >> 16);
  for (int from = 0; from < tokens.count; from += kChunk) {
    const int count = std::min(kChunk, tokens.count - from);
    for (ptrdiff_t i = 0; i < count; i += 16) {
      __m256i sums, bottom;
      split_states(tokens.states + from + i, sums, bottom);
      const __m256i before = _mm256_alignr_epi8(sums, _mm256_permute2x128_si256(previous, sums, 0x21), 14);
      previous = sums;
      const __m256i entry = _mm256_sub_epi16(sums, _mm256_andnot_si256(one, before));
      const __m256i index = _mm256_srli_epi16(bottom, kIndexShift) & _mm256_set1_epi16(127);

      const __m256i size = _mm256_srli_epi16(entry, kSizeShift - 16) & fifteen;
      const __m256i mask = _mm256_shuffle_epi8(load_twice(kMaskBytes + 8), size) |
                           _mm256_slli_epi16(_mm256_shuffle_epi8(load_twice(kMaskBytes), size), 8);
      const __m256i magnitude = load256(tokens.bits + from + i) & mask;
      const __m256i is_positive = _mm256_cmpgt_epi16(magnitude, _mm256_srli_epi16(mask, 1));
      const __m256i last = _mm256_sub_epi16(magnitude, _mm256_andnot_si256(is_positive, mask));
      const __m256i first = _mm256_srai_epi16(entry, kFirstShift - 16);

      const __m256i ends = _mm256_andnot_si256(max_index, index);
      __m256i passed = _mm256_add_epi16(ends, _mm256_slli_si256(ends, 2));
      passed = _mm256_add_epi16(passed, _mm256_slli_si256(passed, 4));
      passed = _mm256_add_epi16(passed, _mm256_slli_si256(passed, 8));
      const __m256i halves = _mm256_shuffle_epi8(passed, last_word);
      const __m256i swapped = _mm256_permute2x128_si256(halves, halves, 1);
      passed = _mm256_add_epi16(passed, _mm256_blend_epi32(zero, swapped, 0xF0));
      const __m256i start = _mm256_add_epi16(base, _mm256_sub_epi16(passed, ends));
      base = _mm256_add_epi16(base, _mm256_add_epi16(halves, swapped));

      const __m256i behind = _mm256_sub_epi16(index, one);
      const __m256i gap = _mm256_srli_epi16(entry, kGapShift - 16) & fifteen;
      const __m256i slots = look_up_slots((_mm256_sub_epi16(behind, gap) & max_index) |
                                          _mm256_slli_epi16(_mm256_min_epu16(behind, max_index), 8));
      store256(stores.places[0] + i, _mm256_andnot_si256(_mm256_cmpeq_epi16(first, zero), start | (slots & max_index)));
      store256(stores.places[1] + i,
               _mm256_andnot_si256(_mm256_cmpeq_epi16(last, zero), start | _mm256_srli_epi16(slots, 8)));
      store256(stores.values[0] + i, first);
      store256(stores.values[1] + i, last);
      if (i >= Stores::kLag) stores.apply(i - Stores::kLag, blocks), stores.apply(i + 8 - Stores::kLag, blocks);
    }
    stores.finish(count, 16, blocks);
  }
}
#endif

}  // namespace pixelpipe::jpeg
