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

}  // namespace

void scatter_plain(Tokens tokens, int block, int16_t* blocks) {
  for (int i = 0; i < tokens.count; ++i) {
    const Token token(tokens, i);
    if (token.first) blocks[block * kBlockSize + kSlots[token.first_index()]] = token.first;
    if (token.last) blocks[block * kBlockSize + kSlots[token.last_index()]] = token.last;
    block += token.index >= 64;
  }
}

#if PP_VECTOR
PP_TARGET_VECTOR void scatter_vector(Tokens tokens, int block, int16_t* blocks) {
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

template <int kStep, int kFirst>
alignas(64) constexpr std::array<uint16_t, 32> kRamp = [] {
  std::array<uint16_t, 32> ramp = {};
  for (int i = 0; i < 32; ++i) ramp[i] = kFirst + kStep * i;
  return ramp;
}();

// For each 16-bit element, the sum of those before it.
PP_TARGET_AVX512 PP_INLINE __m512i sums_before(__m512i values) {
  __m512i sums = _mm512_add_epi16(values, _mm512_slli_epi64(values, 16));
  sums = _mm512_add_epi16(sums, _mm512_slli_epi64(sums, 32));
  // The upper half of each group of 8, 16 and 32 elements takes the last sum of the lower half.
  constexpr __mmask32 kUpper[] = {0xF0F0F0F0, 0xFF00FF00, 0xFFFF0000};
  for (int step = 0, half = 4; step < 3; ++step, half *= 2) {
    const __m512i from =
        (_mm512_loadu_si512(&kRamp<1, 0>) & _mm512_set1_epi16(-2 * half)) | _mm512_set1_epi16(half - 1);
    sums = _mm512_add_epi16(sums, _mm512_maskz_permutexvar_epi16(kUpper[step], from, sums));
  }
  return _mm512_sub_epi16(sums, values);
}

}  // namespace

PP_TARGET_AVX2 void scatter_avx2(Tokens tokens, int block, int16_t* blocks) {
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

PP_TARGET_AVX512 void scatter_avx512(Tokens tokens, int block, int16_t* blocks) {
  const __m512i one = _mm512_set1_epi16(1), fifteen = _mm512_set1_epi16(15);
  const __m512i slots = _mm512_loadu_si512(&kSlots);
  const __m512i evens = _mm512_loadu_si512(&kRamp<2, 0>), odds = _mm512_loadu_si512(&kRamp<2, 1>);
  const __m512i shifted = _mm512_loadu_si512(&kRamp<1, 31>);
  constexpr __mmask64 kLowBytes = 0x5555555555555555;
  alignas(64) uint16_t places[2 * kChunk + 32];
  alignas(64) int16_t values[2 * kChunk + 32];
  __m512i previous = _mm512_set1_epi16(tokens.states[-1] >> 16);
  for (int from = 0; from < tokens.count; from += kChunk) {
    const int count = std::min(kChunk, tokens.count - from);
    size_t stores = 0;
    for (int i = 0; i < count; i += 32) {
      const __m512i left = _mm512_loadu_si512(tokens.states + from + i);
      const __m512i right = _mm512_loadu_si512(tokens.states + from + i + 16);
      const __m512i sums = _mm512_permutex2var_epi16(left, odds, right);
      const __m512i before = _mm512_permutex2var_epi16(previous, shifted, sums);
      previous = sums;
      const __m512i entry = _mm512_sub_epi16(sums, _mm512_andnot_si512(one, before));
      const __m512i index =
          _mm512_srli_epi16(_mm512_permutex2var_epi16(left, evens, right), kIndexShift) & _mm512_set1_epi16(127);

      const __m512i mask =
          _mm512_sub_epi16(_mm512_sllv_epi16(one, _mm512_srli_epi16(entry, kSizeShift - 16) & fifteen), one);
      const __m512i magnitude = _mm512_loadu_si512(tokens.bits + from + i) & mask;
      const __mmask32 is_negative = _mm512_cmple_epu16_mask(magnitude, _mm512_srli_epi16(mask, 1));
      const __m512i last = _mm512_mask_sub_epi16(magnitude, is_negative, magnitude, mask);
      const __m512i first = _mm512_srai_epi16(entry, kFirstShift - 16);

      const __m512i ends = index & _mm512_set1_epi16(64);
      const __m512i start = _mm512_add_epi16(_mm512_set1_epi16(block * kBlockSize), sums_before(ends));
      block += _mm_popcnt_u32(_mm512_test_epi16_mask(ends, ends));

      const __m512i behind = _mm512_sub_epi16(index, one);
      const __m512i index_of[2] = {_mm512_sub_epi16(behind, _mm512_srli_epi16(entry, kGapShift - 16) & fifteen),
                                   _mm512_min_epu16(behind, _mm512_set1_epi16(63))};
      const __m512i value_of[2] = {first, last};
      const __mmask32 inside = _bzhi_u32(~0u, std::min(count - i, 32));
      for (int side = 0; side < 2; ++side) {
        const __m512i value = value_of[side];
        const __m512i place = start | _mm512_maskz_permutexvar_epi8(kLowBytes, index_of[side], slots);
        const __mmask32 present = _mm512_mask_test_epi16_mask(inside, value, value);
        _mm512_storeu_si512(places + stores, _mm512_mask_compress_epi16(place, present, place));
        _mm512_storeu_si512(values + stores, _mm512_mask_compress_epi16(value, present, value));
        stores += _mm_popcnt_u32(present);
      }
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < stores; ++i) blocks[places[i]] = values[i];
  }
}
#endif

}  // namespace pixelpipe::jpeg
