// The kernels on 16-byte vectors, for any CPU. Compilers' vector extensions lack a few operations: those are given
// as loops, which also define them, and as NEON instructions.
#include "pixels/kernels/prelude.h"

namespace pixelpipe::pixels {
namespace {

constexpr int kBytes = 16;
#include "pixels/kernels/vectors.h"

PP_INLINE void store_bypassing(float* to, Floats v) { store(to, v); }
void finish_writes() {}
// Each lane from its own offset; and every lane from the same place.
PP_INLINE Bytes load_lanes(const uint8_t* base, const std::ptrdiff_t* offsets) { return load<Bytes>(base + *offsets); }
PP_INLINE Bytes repeat_lane(const uint8_t* from) { return load<Bytes>(from); }

#ifdef __aarch64__
#include "pixels/kernels/neon.h"
#else

// A vector of the given type whose element i is `expression`.
#define PP_EACH(Type, expression)                                                           \
  Type result{};                                                                            \
  for (size_t i = 0; i < sizeof(result) / sizeof(result[0]); ++i) result[i] = (expression); \
  return result

PP_INLINE Ints load_levels(const uint8_t* from) { PP_EACH(Ints, from[i]); }
PP_INLINE void store_levels(uint8_t* to, Ints v) {
  for (int i = 0; i < kFloats; ++i) to[i] = static_cast<uint8_t>(v[i]);
}
PP_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { PP_EACH(Floats, std::fma(a[i], b[i], c[i])); }
PP_INLINE Floats round_down(Floats v) { PP_EACH(Floats, std::floor(v[i])); }
PP_INLINE Floats round_even(Floats v) { PP_EACH(Floats, std::nearbyint(v[i])); }
PP_INLINE Floats square_root(Floats v) { PP_EACH(Floats, std::sqrt(v[i])); }

// Within each lane. For `pick`, an index is under 16 or has its top bit set.
PP_INLINE Bytes pick_or_zero(Bytes from, Bytes indices) { PP_EACH(Bytes, indices[i] < 16 ? from[indices[i]] : 0); }
PP_INLINE Bytes pick(Bytes from, Bytes indices) { return pick_or_zero(from, indices); }
PP_INLINE Bytes zip_low(Bytes a, Bytes b) { PP_EACH(Bytes, i % 2 ? b[i / 2] : a[i / 2]); }
PP_INLINE Bytes zip_high(Bytes a, Bytes b) { PP_EACH(Bytes, i % 2 ? b[8 + i / 2] : a[8 + i / 2]); }
// sums[0] is for the low half of each lane and sums[1] for the high half; narrow_halves puts them together again.
PP_INLINE Ints half_of(Shorts v, int half) { PP_EACH(Ints, v[4 * half + i]); }
PP_INLINE void add_weighted(Ints* sums, Shorts a, Shorts b, int16_t weight_a, int16_t weight_b) {
  for (int half = 0; half < 2; ++half) sums[half] += half_of(a, half) * weight_a + half_of(b, half) * weight_b;
}
PP_INLINE Shorts narrow_halves(Ints low, Ints high) { PP_EACH(Shorts, i < 4 ? low[i] : high[i - 4]); }

// Across the whole vector.
PP_INLINE Bytes reversed(Bytes v) { PP_EACH(Bytes, v[15 - i]); }
PP_INLINE Ints dot_pairs(Shorts a, Shorts b) { PP_EACH(Ints, a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1]); }
PP_INLINE Ints sum_lanes(Ints a, Ints b, Ints c, Ints d) {
  const Ints lanes[] = {a, b, c, d};
  PP_EACH(Ints, lanes[i][0] + lanes[i][1] + lanes[i][2] + lanes[i][3]);
}
PP_INLINE Ints shifted_down(Ints v, Ints bits) { return v >> bits[0]; }
PP_INLINE Shorts narrow_positive(Ints a, Ints b) { return greater(narrow_halves(a, b), Shorts{}); }
PP_INLINE Bytes narrow(Shorts a, Shorts b) { PP_EACH(Bytes, std::clamp<int>(i < 8 ? a[i] : b[i - 8], 0, 255)); }

#endif

#include "pixels/kernels/bytes.h"
#include "pixels/kernels/resize.h"
#include "pixels/kernels/table.h"

}  // namespace

extern const Kernels kVectorKernels = kTable;

}  // namespace pixelpipe::pixels
