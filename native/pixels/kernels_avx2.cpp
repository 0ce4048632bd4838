// The kernels for AVX2 with FMA.
#include "pixels/affine.h"
#include "pixels/kernels/prelude.h"

#if PP_X86
PP_BEGIN_TARGET("avx2,fma")

namespace pixelpipe::pixels {
namespace {

constexpr int kBytes = 32;
#include "pixels/kernels/vectors.h"

// kernels/sse4.h says what each of these does.
using Raw = __m256i;

PP_INLINE Ints load_levels(const uint8_t* from) {
  return Ints(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load<int64_t>(from))));
}
PP_INLINE void store_levels(uint8_t* to, Ints v) {
  const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(Raw(v)), _mm256_extracti128_si256(Raw(v), 1));
  store<int64_t>(to, _mm_cvtsi128_si64(_mm_packus_epi16(shorts, shorts)));
}
PP_INLINE void store_bypassing(float* to, Floats v) { _mm256_stream_ps(to, v); }
void finish_writes() { _mm_sfence(); }
PP_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
PP_INLINE Floats round_down(Floats v) { return _mm256_floor_ps(v); }
PP_INLINE Floats round_even(Floats v) { return _mm256_round_ps(v, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
PP_INLINE Floats square_root(Floats v) { return _mm256_sqrt_ps(v); }

PP_INLINE Bytes load_lanes(const uint8_t* base, const std::ptrdiff_t* offsets) {
  return Bytes(_mm256_set_m128i(load<__m128i>(base + offsets[1]), load<__m128i>(base + offsets[0])));
}
PP_INLINE Bytes repeat_lane(const uint8_t* from) { return Bytes(_mm256_broadcastsi128_si256(load<__m128i>(from))); }
PP_INLINE Bytes pick(Bytes from, Bytes indices) { return Bytes(_mm256_shuffle_epi8(Raw(from), Raw(indices))); }
PP_INLINE Bytes pick_or_zero(Bytes from, Bytes indices) {
  return pick(from, Bytes(_mm256_adds_epu8(Raw(indices), _mm256_set1_epi8(0x70))));
}
PP_INLINE Bytes reversed(Bytes v) {
  static constexpr uint8_t kBackwards[] = {15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0};
  return Bytes(_mm256_permute4x64_epi64(Raw(pick(v, repeat_lane(kBackwards))), 0x4e));
}
PP_INLINE Bytes zip_low(Bytes a, Bytes b) { return Bytes(_mm256_unpacklo_epi8(Raw(a), Raw(b))); }
PP_INLINE Bytes zip_high(Bytes a, Bytes b) { return Bytes(_mm256_unpackhi_epi8(Raw(a), Raw(b))); }
PP_INLINE Ints dot_pairs(Shorts a, Shorts b) { return Ints(_mm256_madd_epi16(Raw(a), Raw(b))); }
PP_INLINE Ints sum_lanes(Ints a, Ints b, Ints c, Ints d) {
  const Raw sums = _mm256_hadd_epi32(_mm256_hadd_epi32(Raw(a), Raw(b)), _mm256_hadd_epi32(Raw(c), Raw(d)));
  return Ints(_mm256_permutevar8x32_epi32(sums, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}
PP_INLINE void add_weighted(Ints* sums, Shorts a, Shorts b, int16_t weight_a, int16_t weight_b) {
  const Shorts weights = Shorts(_mm256_set1_epi32(weight_b * 65536 + static_cast<uint16_t>(weight_a)));
  sums[0] += dot_pairs(Shorts(_mm256_unpacklo_epi16(Raw(a), Raw(b))), weights);
  sums[1] += dot_pairs(Shorts(_mm256_unpackhi_epi16(Raw(a), Raw(b))), weights);
}
PP_INLINE Ints shifted_down(Ints v, Ints bits) { return Ints(_mm256_srav_epi32(Raw(v), Raw(bits))); }
PP_INLINE Shorts narrow_halves(Ints low, Ints high) { return Shorts(_mm256_packs_epi32(Raw(low), Raw(high))); }
PP_INLINE Shorts narrow_positive(Ints a, Ints b) {
  return Shorts(_mm256_permute4x64_epi64(_mm256_packus_epi32(Raw(a), Raw(b)), 0xd8));
}
PP_INLINE Bytes narrow(Shorts a, Shorts b) {
  return Bytes(_mm256_permute4x64_epi64(_mm256_packus_epi16(Raw(a), Raw(b)), 0xd8));
}

// In place of those in derived.h.
PP_INLINE Ints to_nearest(Floats v) { return Ints(_mm256_cvtps_epi32(v)); }
PP_INLINE bool any_bit(Words v) { return !_mm256_testz_si256(Raw(v), Raw(v)); }
PP_INLINE void store_saturated(uint8_t* to, const Ints (&run)[4]) {
  const Raw lanes = _mm256_packus_epi16(Raw(narrow_halves(run[0], run[1])), Raw(narrow_halves(run[2], run[3])));
  store(to, _mm256_permutevar8x32_epi32(lanes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

// For affine.h. An index is under kWindow, or has its top bit set and gives zero.
constexpr int kWindow = 16;
PP_INLINE Bytes pick_in_window(const uint8_t* window, Bytes indices) { return pick(repeat_lane(window), indices); }
// Within each lane, that half of `a` and then of `b`.
PP_INLINE Bytes low_halves(Bytes a, Bytes b) { return Bytes(_mm256_unpacklo_epi64(Raw(a), Raw(b))); }
PP_INLINE Bytes high_halves(Bytes a, Bytes b) { return Bytes(_mm256_unpackhi_epi64(Raw(a), Raw(b))); }
#include "pixels/kernels/pairs.h"
// Lane i gets the pixels at offsets 4i and 4i + 1, each with the one after it.
PP_INLINE Bytes load_pairs(const uint32_t* pixels, const int32_t* offsets) {
  return Bytes(four_pairs(pixels, offsets));
}

#include "pixels/kernels/bytes.h"
#include "pixels/kernels/resize.h"
#include "pixels/kernels/table.h"
// It builds on the table's kernels.
#include "pixels/kernels/affine.h"

constexpr Kernels with_affine(Kernels table) {
  table.affine = &kAffine;
  return table;
}

}  // namespace

extern constexpr Kernels kAvx2Kernels = with_affine(kTable);

}  // namespace pixelpipe::pixels

PP_END_TARGET
#endif
