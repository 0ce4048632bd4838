// Operations that are made of others. They are templates, so that a level with a better way can overload them.

template <typename T>
PP_INLINE Ints to_nearest(T floats) {
  return to_ints(round_even(floats));
}

// A run is as many vectors of integers as narrow to one of bytes.
constexpr int kRun = 4;
constexpr int kRunPixels = kRun * kFloats;

// The numbers must fit 16 signed bits.
template <typename T>
PP_INLINE void store_saturated(uint8_t* to, const T (&run)[kRun]) {
  store(to, narrow(narrow_positive(run[0], run[1]), narrow_positive(run[2], run[3])));
}

template <typename T>
PP_INLINE bool any_bit(T vector) {
  uint64_t words[sizeof(T) / 8], bits = 0;
  store(words, vector);
  for (uint64_t word : words) bits |= word;
  return bits;
}

PP_INLINE Floats load_floats(const uint8_t* from) { return to_floats(load_levels(from)); }
PP_INLINE void store_truncated(uint8_t* to, Floats v) { store_levels(to, to_ints(clamped(v, 0, 255))); }
