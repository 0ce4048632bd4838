// Builds blocks without a store for each coefficient. Those that are not 0 are first packed into one list. Each block's
// indices then become a mask of 64 bits, by which one instruction spreads their values out.
#include <algorithm>

#include "codecs/jpeg/kernels.h"
#include "common/simd.h"

#if PP_X86
namespace pixelpipe::jpeg {
namespace {

template <typename T, typename Element>
constexpr std::array<T, 64 / sizeof(T)> vector_of(Element element) {
  std::array<T, 64 / sizeof(T)> elements = {};
  for (size_t i = 0; i < elements.size(); ++i) elements[i] = element(i);
  return elements;
}

alignas(64) constexpr auto kRamp = vector_of<uint8_t>([](int i) { return i; });
alignas(64) constexpr auto kEvens = vector_of<uint16_t>([](int i) { return 2 * i; });
alignas(64) constexpr auto kOdds = vector_of<uint16_t>([](int i) { return 2 * i + 1; });
alignas(64) constexpr auto kOneBack = vector_of<uint16_t>([](int i) { return 31 + i; });
alignas(64) constexpr auto kEighths = vector_of<uint8_t>([](int i) { return 1 << i / 8; });
alignas(64) constexpr auto kTransposed = vector_of<uint8_t>([](int i) { return i % 8 * 8 + i / 8; });
// For each byte of a block, where it lies among the low bytes and then the high bytes of the zigzag.
alignas(64) constexpr std::array<uint8_t, 2 * kBlockSize> kUnzigzag = [] {
  std::array<uint8_t, 2 * kBlockSize> sources = {};
  for (int k = 0; k < kBlockSize; ++k) sources[2 * kSlots[k]] = k, sources[2 * kSlots[k] + 1] = kBlockSize + k;
  return sources;
}();

// The coefficients that are not 0, in order. Each block begins with one at index 0, whose value means nothing.
struct Packed {
  static constexpr size_t kCapacity = kMaxBlocks * kBlockSize;

  uint8_t indices[kCapacity + 64], low[kCapacity + 64], high[kCapacity + 64];
  uint16_t starts[kMaxBlocks + 33];  // of each block, and then the end
};

// Merging into `bytes` avoids a false dependency that the zeroing form has on Zen 4.
PP_TARGET_AVX512 PP_INLINE __m512i compressed(__m512i bytes, uint64_t kept) {
  return _mm512_mask_compress_epi8(bytes, kept, bytes);
}

// What 32 tokens hold: a byte and a bit of each mask for each of their 64 coefficients.
struct Unpacked {
  __m512i indices, low, high;
  uint64_t present;  // AC coefficients that are not 0
  uint64_t ends;     // at the first coefficient of a token that ends a block
};

// `sums` are the top halves of the 32 states before these, and become those of these.
PP_TARGET_AVX512 PP_INLINE Unpacked unpack(const uint32_t* states, const uint16_t* bits, __m512i& sums) {
  const __m512i one = _mm512_set1_epi16(1), fifteen = _mm512_set1_epi16(15), max_index = _mm512_set1_epi16(63);
  const __m512i low_bytes = _mm512_set1_epi16(255);
  const __m512i left = load512(states), right = load512(states + 16), previous = sums;
  sums = _mm512_permutex2var_epi16(left, load512(&kOdds), right);
  const __m512i before = _mm512_permutex2var_epi16(previous, load512(&kOneBack), sums);
  const __m512i entry = _mm512_sub_epi16(sums, _mm512_andnot_si512(one, before));
  const __m512i index =
      _mm512_srli_epi16(_mm512_permutex2var_epi16(left, load512(&kEvens), right), kIndexShift) & _mm512_set1_epi16(127);

  const __m512i mask =
      _mm512_sub_epi16(_mm512_sllv_epi16(one, _mm512_srli_epi16(entry, kSizeShift - 16) & fifteen), one);
  const __m512i magnitude = load512(bits) & mask;
  const __mmask32 is_negative = _mm512_cmple_epu16_mask(magnitude, _mm512_srli_epi16(mask, 1));
  const __m512i last = _mm512_mask_sub_epi16(magnitude, is_negative, magnitude, mask);
  const __m512i first = _mm512_srai_epi16(entry, kFirstShift - 16);
  const __m512i low = (first & low_bytes) | _mm512_slli_epi16(last, 8);
  const __m512i high = _mm512_srli_epi16(first, 8) | _mm512_andnot_si512(low_bytes, last);

  const __m512i behind = _mm512_sub_epi16(index, one);
  const __m512i indices = (_mm512_sub_epi16(behind, _mm512_srli_epi16(entry, kGapShift - 16) & fifteen) & max_index) |
                          _mm512_slli_epi16(_mm512_min_epu16(behind, max_index), 8);
  const __m512i if_present = _mm512_min_epu8(low | high, indices);
  return {indices, low, high, _mm512_test_epi8_mask(if_present, if_present),
          _mm512_test_epi8_mask(index, _mm512_set1_epi16(64))};
}

PP_TARGET_AVX512 PP_INLINE void pack(Tokens tokens, Packed& packed) {
  __m512i sums = _mm512_set1_epi16(tokens.states[-1] >> 16);
  uint64_t carry = !tokens.takes_up_block();
  size_t count = 0, blocks = tokens.takes_up_block();
  packed.starts[0] = 0;
  for (ptrdiff_t i = 0; i < tokens.count && count <= Packed::kCapacity; i += 32) {
    const Unpacked now = unpack(tokens.states + i, tokens.bits + i, sums);
    const uint64_t inside = _bzhi_u64(~uint64_t{0}, 2 * std::min<ptrdiff_t>(tokens.count - i, 32));
    const uint64_t starts = (now.ends << 2 | carry) & inside, kept = (now.present & inside) | starts;
    carry = now.ends >> 62;
    store512(packed.indices + count, compressed(now.indices, kept));
    store512(packed.low + count, compressed(now.low, kept));
    store512(packed.high + count, compressed(now.high, kept));
    const __m512i offsets = compressed(load512(&kRamp), _pext_u64(starts, kept));
    store512(packed.starts + blocks,
             _mm512_add_epi16(_mm512_cvtepu8_epi16(_mm512_castsi512_si256(offsets)), _mm512_set1_epi16(count)));
    blocks += _mm_popcnt_u64(starts);
    count += _mm_popcnt_u64(kept);
  }
  packed.starts[blocks] = count;
}

// A mask of the first `count` of these indices, which all differ. As 8 × 8 bits, it is the product of two matrices: one
// has a bit for each index's row, and one a bit for its column. GFNI multiplies them, for each eight indices apart.
PP_TARGET_AVX512 PP_INLINE __mmask64 mask_of(__m512i indices, unsigned count) {
  const __m512i rising = _mm512_set1_epi64(0x8040201008040201), falling = _mm512_set1_epi64(0x0102040810204080);
  const __m512i rows = _mm512_maskz_permutexvar_epi8(_bzhi_u64(~uint64_t{0}, count), indices, load512(&kEighths));
  const __m512i columns = _mm512_shuffle_epi8(rising, indices);
  const __m512i parts = _mm512_gf2p8affine_epi64_epi8(_mm512_gf2p8affine_epi64_epi8(rising, rows, 0),
                                                      _mm512_gf2p8affine_epi64_epi8(falling, columns, 0), 0);
  // Two more transpositions bring the eight parts of each bit into one byte.
  const __m512i by_row = _mm512_permutexvar_epi8(load512(&kTransposed), parts);
  const __m512i by_index = _mm512_gf2p8affine_epi64_epi8(rising, by_row, 0);
  return _mm512_test_epi8_mask(by_index, by_index);
}

}  // namespace

PP_TARGET_AVX512 void scatter_avx512(Tokens tokens, int block, int end, int16_t* blocks) {
  Packed packed;
  pack(tokens, packed);
  int16_t* const first = blocks + block * kBlockSize;
  __m512i begun[2] = {};
  if (tokens.takes_up_block()) begun[0] = load512(first), begun[1] = load512(first + 32);
  for (ptrdiff_t i = 0; i < end - block; ++i) {
    const size_t start = packed.starts[i];
    const __mmask64 present = mask_of(load512(packed.indices + start), packed.starts[i + 1] - start);
    const __m512i low = _mm512_maskz_expand_epi8(present, load512(packed.low + start));
    const __m512i high = _mm512_maskz_expand_epi8(present, load512(packed.high + start));
    for (int half = 0; half < 2; ++half) {
      store512(first + i * kBlockSize + 32 * half, _mm512_permutex2var_epi8(low, load512(&kUnzigzag[64 * half]), high));
    }
  }
  for (int half = 0; half < 2; ++half) store512(first + 32 * half, load512(first + 32 * half) | begun[half]);
}

}  // namespace pixelpipe::jpeg
#endif
