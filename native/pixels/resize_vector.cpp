// Resizing by rows with SSE4.2 or NEON.
#include "common/emulated_fma.h"
#include "common/simd.h"
#include "pixels/resize_rows.h"

#if PP_VECTOR
namespace pixelpipe::pixels {
PP_BEGIN_TARGET(PP_VECTOR_FEATURES)
namespace {

constexpr int kBytes = 16;
#include "pixels/kernels/vectors.h"

#if PP_X86
#include "pixels/kernels/sse4.h"

constexpr int kWindowOutputs = 4, kWindowBytes = 16;

PP_INLINE Bytes load_window(const uint8_t* row, const std::ptrdiff_t* offsets) { return load<Bytes>(row + *offsets); }
PP_INLINE Ints add_dot_pairs(Ints sums, Shorts a, Shorts b) { return sums + dot_pairs(a, b); }
PP_INLINE Shorts zip_low(Shorts a, Shorts b) { return Shorts(_mm_unpacklo_epi16(Raw(a), Raw(b))); }
PP_INLINE Shorts zip_high(Shorts a, Shorts b) { return Shorts(_mm_unpackhi_epi16(Raw(a), Raw(b))); }

#include "pixels/kernels/resize_pairs.h"
#else
#include "pixels/kernels/neon.h"

// The functions of kernels/resize_pairs.h. NEON multiplies and adds one tap of all of a group's outputs at a time.
constexpr int kWindowOutputs = 8, kWindowBytes = 32;
using Windows = uint8x16x2_t;

PP_INLINE Windows load_windows(const uint8_t* row, const std::ptrdiff_t* offsets) {
  return vld1q_u8_x2(row + *offsets);
}

constexpr int slot_of(int output, int tap) { return 8 * tap + output; }

PP_INLINE void add_picked(Ints* sums, Windows windows, const Shorts* picks, const int16_t* weights, bool is_pair) {
  for (int tap = 0; tap <= is_pair; ++tap) {
    const int16x8_t levels = int16x8_t(vqtbl2q_u8(windows, uint8x16_t(picks[tap]))), own = vld1q_s16(weights + 8 * tap);
    sums[0] = Ints(vmlal_s16(int32x4_t(sums[0]), vget_low_s16(levels), vget_low_s16(own)));
    sums[1] = Ints(vmlal_high_s16(int32x4_t(sums[1]), levels, own));
  }
}

template <int kTap>
PP_INLINE void add_row(Ints* sums, Shorts row, Shorts weights) {
  sums[0] = Ints(vmlal_laneq_s16(int32x4_t(sums[0]), vget_low_s16(int16x8_t(row)), int16x8_t(weights), kTap));
  sums[1] = Ints(vmlal_high_laneq_s16(int32x4_t(sums[1]), int16x8_t(row), int16x8_t(weights), kTap));
}

PP_INLINE void add_rows(Ints* sums, Shorts upper, Shorts lower, Shorts weights, bool is_pair) {
  add_row<0>(sums, upper, weights);
  if (is_pair) add_row<1>(sums, lower, weights);
}
#endif

PP_INLINE Shorts pack_positive(Ints a, Ints b) { return narrow_positive(a, b); }
PP_INLINE void store_group(uint8_t* to, Ints a, Ints b) {
  const Shorts levels = narrow_halves(a, b);
  store(to, U64x2(narrow(levels, levels))[0]);
}

#include "pixels/kernels/resize_rows.h"

}  // namespace
PP_END_TARGET

bool resize_by_rows_vector(const Image& in, const Image& out, Workspace& workspace, FloatWriter* writer) {
  return resize_by_rows(in, out, workspace, writer);
}

}  // namespace pixelpipe::pixels
#endif
