// The operations that the kernels need besides arithmetic, in SSE4.2. The comments hold for every size of vector.

using Raw = __m128i;

PP_INLINE Ints load_levels(const uint8_t* from) { return Ints(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(load<int>(from)))); }
PP_INLINE void store_levels(uint8_t* to, Ints v) {
  store<int>(to, _mm_cvtsi128_si32(_mm_shuffle_epi8(Raw(v), _mm_set1_epi32(0x0c080400))));
}
PP_INLINE void store_bypassing(float* to, Floats v) { _mm_stream_ps(to, v); }
inline void finish_writes() { _mm_sfence(); }
// a * b + c, rounded once.
PP_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return emulated_fma(a, b, c); }
PP_INLINE Floats round_down(Floats v) { return _mm_floor_ps(v); }
PP_INLINE Floats round_even(Floats v) { return _mm_round_ps(v, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
PP_INLINE Floats square_root(Floats v) { return _mm_sqrt_ps(v); }

// These work within each lane.

// from[index], or 0 for an index that has its top bit set. No other index may be above 15.
PP_INLINE Bytes pick(Bytes from, Bytes indices) { return Bytes(_mm_shuffle_epi8(Raw(from), Raw(indices))); }
// 0 for any index above 15.
PP_INLINE Bytes pick_or_zero(Bytes from, Bytes indices) {
  return pick(from, Bytes(_mm_adds_epu8(Raw(indices), _mm_set1_epi8(0x70))));
}
PP_INLINE Bytes zip_low(Bytes a, Bytes b) { return Bytes(_mm_unpacklo_epi8(Raw(a), Raw(b))); }
PP_INLINE Bytes zip_high(Bytes a, Bytes b) { return Bytes(_mm_unpackhi_epi8(Raw(a), Raw(b))); }
// a[2i] * b[2i] + a[2i + 1] * b[2i + 1].
PP_INLINE Ints dot_pairs(Shorts a, Shorts b) { return Ints(_mm_madd_epi16(Raw(a), Raw(b))); }
// sums[0] is for the low half of each lane and sums[1] for the high half; narrow_halves puts them together again.
PP_INLINE void add_weighted(Ints* sums, Shorts a, Shorts b, int16_t weight_a, int16_t weight_b) {
  const Shorts weights = Shorts(_mm_set1_epi32(weight_b * 65536 + static_cast<uint16_t>(weight_a)));
  sums[0] += dot_pairs(Shorts(_mm_unpacklo_epi16(Raw(a), Raw(b))), weights);
  sums[1] += dot_pairs(Shorts(_mm_unpackhi_epi16(Raw(a), Raw(b))), weights);
}
PP_INLINE Shorts narrow_halves(Ints low, Ints high) { return Shorts(_mm_packs_epi32(Raw(low), Raw(high))); }

// These work across the whole vector.

// The sum of each lane of a, then of b, c and d.
PP_INLINE Ints sum_lanes(Ints a, Ints b, Ints c, Ints d) {
  return Ints(_mm_hadd_epi32(_mm_hadd_epi32(Raw(a), Raw(b)), _mm_hadd_epi32(Raw(c), Raw(d))));
}
// All of `bits` are the same.
PP_INLINE Ints shifted_down(Ints v, Ints bits) { return Ints(_mm_sra_epi32(Raw(v), _mm_cvtepu32_epi64(Raw(bits)))); }
// Negative numbers become 0, and `narrow` also stops at 255.
PP_INLINE Shorts narrow_positive(Ints a, Ints b) { return Shorts(_mm_packus_epi32(Raw(a), Raw(b))); }
PP_INLINE Bytes narrow(Shorts a, Shorts b) { return Bytes(_mm_packus_epi16(Raw(a), Raw(b))); }
