// Helpers that read the same for a number and for a vector of them.

template <typename T>
PP_INLINE T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <typename T>
PP_INLINE void store(void* to, T value) {
  std::memcpy(to, &value, sizeof(T));
}

template <typename To, typename From>
PP_INLINE To bits_as(From value) {
  static_assert(sizeof(To) == sizeof(From));
  return load<To>(&value);
}

template <typename T>
PP_INLINE T lesser(T a, T b) {
  return a < b ? a : b;
}

template <typename T>
PP_INLINE T greater(T a, T b) {
  return a > b ? a : b;
}

PP_INLINE Floats all(float value) { return value - Floats{}; }

// A NaN becomes `low`.
PP_INLINE Floats clamped(Floats v, float low, float high) { return lesser(greater(v, all(low)), all(high)); }
