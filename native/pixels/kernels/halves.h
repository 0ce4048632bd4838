// Floats of 16 bits. They are made by arithmetic, since not every CPU has an instruction for them.

// The nearest value of the type, and of two the even one. One too large for float16 is left at 65,536 or more.
PP_INLINE Floats nearest_half(Floats v, Half type) {
  const Ints sign = bits_as<Ints>(v) & INT32_MIN, bits = lesser(bits_as<Ints>(v) & INT32_MAX, Ints{} + 0x7f800000);
  if (type == Half::kBfloat16) return bits_as<Floats>(((bits + 0x7fff + (bits >> 16 & 1)) & ~0xffff) | sign);
  // Adding a number whose last bit is worth one step of a float16 drops the bits below that step.
  const Floats large = clamped(bits_as<Floats>(bits & 0x7f800000), 0x1p-14f, 0x1p16f) * 0x1p13f;
  return bits_as<Floats>(bits_as<Ints>(bits_as<Floats>(bits) + large - large) | sign);
}

PP_INLINE Ints half_bits(Floats v, Half type) {
  const Ints bits = bits_as<Ints>(nearest_half(v, type));
  if (type == Half::kBfloat16) return bits >> 16;
  const Floats size = lesser(bits_as<Floats>(bits & INT32_MAX), all(0x1p16f));
  const Ints subnormal = to_ints(lesser(size, all(1)) * 0x1p24f), normal = (bits_as<Ints>(size) >> 13) - (112 << 10);
  return (size < 0x1p-14f ? subnormal : normal) | (bits >> 16 & 0x8000);
}

void to_halves(const float* in, Half type, uint16_t* out, size_t count) {
  constexpr size_t kBlock = 256;
  int32_t wide[kBlock];
  for (size_t start = 0; start < count; start += kBlock) {
    const size_t size = std::min(kBlock, count - start);
    for (size_t i = 0; i < size; i += kFloats) store(wide + i, half_bits(load<Floats>(in + start + i), type));
    for (size_t i = 0; i < size; ++i) out[start + i] = static_cast<uint16_t>(wide[i]);
  }
}

void normalize_halves(float* values, Half type, float mean, float deviation, size_t count) {
  const Floats shift = nearest_half(all(mean), type), spread = nearest_half(all(deviation), type);
  const auto* end = values + count;
  for (; values < end; values += kFloats) {
    const Floats result = nearest_half(nearest_half(load<Floats>(values), type) - shift, type) / spread;
    if (end - values < kFloats) return void(std::memcpy(values, &result, (end - values) * sizeof(float)));
    store(values, result);
  }
}
