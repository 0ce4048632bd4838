// Resizing by rows with AVX2.
#include "common/simd.h"
#include "pixels/resize_rows.h"

#if PP_X86
namespace pixelpipe::pixels {
PP_BEGIN_TARGET(PP_AVX2_FEATURES)
namespace {

constexpr int kBytes = 32, kWindowOutputs = 4, kWindowBytes = 16;
#include "pixels/kernels/vectors.h"

using Raw = __m256i;

PP_INLINE Bytes load_window(const uint8_t* row, const std::ptrdiff_t* offsets) {
  return Bytes(_mm256_set_m128i(load<__m128i>(row + offsets[1]), load<__m128i>(row + offsets[0])));
}
PP_INLINE Bytes pick(Bytes from, Bytes indices) { return Bytes(_mm256_shuffle_epi8(Raw(from), Raw(indices))); }
PP_INLINE Ints add_dot_pairs(Ints sums, Shorts a, Shorts b) { return sums + Ints(_mm256_madd_epi16(Raw(a), Raw(b))); }
PP_INLINE Shorts zip_low(Shorts a, Shorts b) { return Shorts(_mm256_unpacklo_epi16(Raw(a), Raw(b))); }
PP_INLINE Shorts zip_high(Shorts a, Shorts b) { return Shorts(_mm256_unpackhi_epi16(Raw(a), Raw(b))); }
PP_INLINE Ints shifted_down(Ints v, Ints bits) { return Ints(_mm256_srav_epi32(Raw(v), Raw(bits))); }
PP_INLINE Shorts pack_positive(Ints a, Ints b) { return Shorts(_mm256_packus_epi32(Raw(a), Raw(b))); }
PP_INLINE void store_bypassing(float* to, Floats v) { _mm256_stream_ps(to, v); }
PP_INLINE void store_group(uint8_t* to, Ints a, Ints b) {
  const Raw shorts = _mm256_packs_epi32(Raw(a), Raw(b)), order = _mm256_setr_epi32(0, 4, 1, 5, 0, 0, 0, 0);
  store(to, _mm256_castsi256_si128(_mm256_permutevar8x32_epi32(_mm256_packus_epi16(shorts, shorts), order)));
}

#include "pixels/kernels/resize_pairs.h"
#include "pixels/kernels/resize_rows.h"

}  // namespace
PP_END_TARGET

bool resize_by_rows_avx2(const Image& in, const Image& out, Workspace& workspace, FloatWriter* writer) {
  return resize_by_rows(in, out, workspace, writer);
}

}  // namespace pixelpipe::pixels
#endif
