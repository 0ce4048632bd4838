// Resizing by rows with AVX-512, which picks any of 64 bytes in one instruction.
#include "common/simd.h"
#include "pixels/resize_rows.h"

#if PP_X86
namespace pixelpipe::pixels {
PP_BEGIN_TARGET(PP_AVX512_FEATURES)
namespace {

constexpr int kBytes = 64, kWindowOutputs = 16, kWindowBytes = 64;
#include "pixels/kernels/vectors.h"

using Raw = __m512i;

PP_INLINE Bytes load_window(const uint8_t* row, const std::ptrdiff_t* offsets) { return load<Bytes>(row + *offsets); }
PP_INLINE Bytes pick(Bytes from, Bytes indices) {
  constexpr __mmask64 kLowBytes = 0x5555555555555555;
  return Bytes(_mm512_maskz_permutexvar_epi8(kLowBytes, Raw(indices), Raw(from)));
}
PP_INLINE Ints add_dot_pairs(Ints sums, Shorts a, Shorts b) {
  return Ints(_mm512_dpwssd_epi32(Raw(sums), Raw(a), Raw(b)));
}
PP_INLINE Shorts zip_low(Shorts a, Shorts b) { return Shorts(_mm512_unpacklo_epi16(Raw(a), Raw(b))); }
PP_INLINE Shorts zip_high(Shorts a, Shorts b) { return Shorts(_mm512_unpackhi_epi16(Raw(a), Raw(b))); }
PP_INLINE Ints shifted_down(Ints v, Ints bits) { return Ints(_mm512_srav_epi32(Raw(v), Raw(bits))); }
PP_INLINE Shorts pack_positive(Ints a, Ints b) { return Shorts(_mm512_packus_epi32(Raw(a), Raw(b))); }
PP_INLINE void store_bypassing(float* to, Floats v) { _mm512_stream_ps(to, v); }
PP_INLINE void store_group(uint8_t* to, Ints a, Ints b) {
  const Bytes order = {0, 2,  4,  6,  16, 18, 20, 22, 32, 34, 36, 38, 48, 50, 52, 54,
                       8, 10, 12, 14, 24, 26, 28, 30, 40, 42, 44, 46, 56, 58, 60, 62};
  const Raw levels = _mm512_min_epu16(Raw(pack_positive(a, b)), _mm512_set1_epi16(255));
  store256(to, _mm512_castsi512_si256(_mm512_permutexvar_epi8(Raw(order), levels)));
}

#include "pixels/kernels/resize_pairs.h"
#include "pixels/kernels/resize_rows.h"

}  // namespace
PP_END_TARGET

bool resize_by_rows_avx512(const Image& in, const Image& out, Workspace& workspace, FloatWriter* writer) {
  return resize_by_rows(in, out, workspace, writer);
}

}  // namespace pixelpipe::pixels
#endif
