// The kernels that gain from AVX-512. The others are AVX2's.
#include "common/simd.h"
#include "pixels/affine.h"
#include "pixels/kernels/prelude.h"

#if PP_X86
PP_BEGIN_TARGET("avx2,fma,avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vnni")

namespace pixelpipe::pixels {
namespace {

constexpr int kBytes = 64;
#include "pixels/kernels/vectors.h"

// The narrower levels say what each of these does.
using Raw = __m512i;

PP_INLINE Ints load_levels(const uint8_t* from) { return Ints(_mm512_cvtepu8_epi32(load<__m128i>(from))); }
PP_INLINE void store_levels(uint8_t* to, Ints v) { store(to, _mm512_cvtepi32_epi8(Raw(v))); }
PP_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
PP_INLINE Floats round_down(Floats v) { return _mm512_roundscale_ps(v, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC); }
PP_INLINE Bytes repeat_lane(const uint8_t* from) { return Bytes(_mm512_broadcast_i32x4(load<__m128i>(from))); }
PP_INLINE Bytes pick(Bytes from, Bytes indices) { return Bytes(_mm512_shuffle_epi8(Raw(from), Raw(indices))); }
PP_INLINE Ints dot_halves(Ints a, Ints b) { return Ints(_mm512_madd_epi16(Raw(a), Raw(b))); }

// In place of those in derived.h.
PP_INLINE Ints to_nearest(Floats v) { return Ints(_mm512_cvtps_epi32(v)); }
PP_INLINE bool any_bit(Words v) { return _mm512_test_epi32_mask(Raw(v), Raw(v)); }
PP_INLINE void store_saturated(uint8_t* to, const Ints (&run)[4]) {
  const Raw lanes =
      _mm512_packus_epi16(_mm512_packs_epi32(Raw(run[0]), Raw(run[1])), _mm512_packs_epi32(Raw(run[2]), Raw(run[3])));
  store(to, _mm512_permutexvar_epi32(Raw(Ints{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15}), lanes));
}

constexpr int kWindow = 64;
PP_INLINE Bytes pick_in_window(const uint8_t* window, Bytes indices) {
  return Bytes(_mm512_maskz_permutexvar_epi8(~_mm512_movepi8_mask(Raw(indices)), Raw(indices), load<Raw>(window)));
}
PP_INLINE Bytes low_halves(Bytes a, Bytes b) { return Bytes(_mm512_unpacklo_epi64(Raw(a), Raw(b))); }
PP_INLINE Bytes high_halves(Bytes a, Bytes b) { return Bytes(_mm512_unpackhi_epi64(Raw(a), Raw(b))); }
#include "pixels/kernels/pairs.h"
PP_INLINE Bytes load_pairs(const uint32_t* pixels, const int32_t* offsets) {
  const Raw low = _mm512_castsi256_si512(four_pairs(pixels, offsets));
  return Bytes(_mm512_inserti64x4(low, four_pairs(pixels, offsets + 8), 1));
}

void look_up(const uint8_t* in, const uint8_t* table, uint8_t* out, size_t count) {
  Raw parts[4];
  for (int part = 0; part < 4; ++part) parts[part] = load<Raw>(table + kBytes * part);
  for (size_t i = 0; i < count; i += kBytes) {
    const Raw levels = load<Raw>(in + i);
    const Raw dark = _mm512_permutex2var_epi8(parts[0], levels, parts[1]);
    const Raw light = _mm512_permutex2var_epi8(parts[2], levels, parts[3]);
    store(out + i, _mm512_mask_blend_epi8(_mm512_movepi8_mask(levels), dark, light));
  }
}

// Each builds on those before it.
// clang-format off
#include "pixels/kernels/derived.h"
#include "pixels/kernels/blur.h"
#include "pixels/kernels/color.h"
#include "pixels/kernels/hue.h"
#include "pixels/kernels/sampling.h"
#include "pixels/kernels/affine.h"
// clang-format on

}  // namespace
}  // namespace pixelpipe::pixels

PP_END_TARGET

namespace pixelpipe::pixels {

extern const Kernels kAvx2Kernels;

// Every CPU runs this as the library loads, so it stands outside the target above.
extern const Kernels kAvx512Kernels = [] {
  Kernels table = kAvx2Kernels;
  table.look_up = look_up, table.follow_ramp = nullptr;
  table.grey = grey, table.sum_grey = sum_grey, table.saturate = saturate, table.turn_hue = turn_hue;
  table.blur_down = blur_down, table.blur_across = blur_across;
  table.affine = &kAffine;
  return table;
}();

}  // namespace pixelpipe::pixels
#endif
