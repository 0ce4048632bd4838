// The operations of sse4.h, in NEON.

PP_INLINE Ints load_levels(const uint8_t* from) {
  return Ints(vmovl_u16(vget_low_u16(vmovl_u8(vreinterpret_u8_u32(vdup_n_u32(load<uint32_t>(from)))))));
}
PP_INLINE void store_levels(uint8_t* to, Ints v) {
  const uint16x4_t shorts = vmovn_u32(uint32x4_t(v));
  store<uint32_t>(to, vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(shorts, shorts))), 0));
}
PP_INLINE void store_bypassing(float* to, Floats v) { store(to, v); }
inline void finish_writes() {}
PP_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
  return Floats(vfmaq_f32(float32x4_t(c), float32x4_t(a), float32x4_t(b)));
}
PP_INLINE Floats round_down(Floats v) { return Floats(vrndmq_f32(float32x4_t(v))); }
PP_INLINE Floats round_even(Floats v) { return Floats(vrndnq_f32(float32x4_t(v))); }
PP_INLINE Floats square_root(Floats v) { return Floats(vsqrtq_f32(float32x4_t(v))); }

PP_INLINE Bytes pick(Bytes from, Bytes indices) { return Bytes(vqtbl1q_u8(uint8x16_t(from), uint8x16_t(indices))); }
PP_INLINE Bytes pick_or_zero(Bytes from, Bytes indices) { return pick(from, indices); }
PP_INLINE Bytes zip_low(Bytes a, Bytes b) { return Bytes(vzip1q_u8(uint8x16_t(a), uint8x16_t(b))); }
PP_INLINE Bytes zip_high(Bytes a, Bytes b) { return Bytes(vzip2q_u8(uint8x16_t(a), uint8x16_t(b))); }
PP_INLINE void add_weighted(Ints* sums, Shorts a, Shorts b, int16_t weight_a, int16_t weight_b) {
  const int32x4_t low = vmlal_n_s16(int32x4_t(sums[0]), vget_low_s16(int16x8_t(a)), weight_a);
  const int32x4_t high = vmlal_high_n_s16(int32x4_t(sums[1]), int16x8_t(a), weight_a);
  sums[0] = Ints(vmlal_n_s16(low, vget_low_s16(int16x8_t(b)), weight_b));
  sums[1] = Ints(vmlal_high_n_s16(high, int16x8_t(b), weight_b));
}
PP_INLINE Shorts narrow_halves(Ints low, Ints high) { return Shorts(vuzp1q_s16(int16x8_t(low), int16x8_t(high))); }

PP_INLINE Ints dot_pairs(Shorts a, Shorts b) {
  const int32x4_t low = vmull_s16(vget_low_s16(int16x8_t(a)), vget_low_s16(int16x8_t(b)));
  return Ints(vpaddq_s32(low, vmull_high_s16(int16x8_t(a), int16x8_t(b))));
}
PP_INLINE Ints sum_lanes(Ints a, Ints b, Ints c, Ints d) {
  return Ints(vpaddq_s32(vpaddq_s32(int32x4_t(a), int32x4_t(b)), vpaddq_s32(int32x4_t(c), int32x4_t(d))));
}
PP_INLINE Ints shifted_down(Ints v, Ints bits) { return Ints(vshlq_s32(int32x4_t(v), int32x4_t(-bits))); }
PP_INLINE Shorts narrow_positive(Ints a, Ints b) {
  return Shorts(vqmovun_high_s32(vqmovun_s32(int32x4_t(a)), int32x4_t(b)));
}
PP_INLINE Bytes narrow(Shorts a, Shorts b) { return Bytes(vqmovun_high_s16(vqmovun_s16(int16x8_t(a)), int16x8_t(b))); }
