// Kernels that write floats into the batch.

template <typename T>
PP_INLINE T converted(T level, const Conversion& conversion) {
  return (level * conversion.scale - conversion.mean) / conversion.deviation;
}

void convert(const uint8_t* in, const Conversion& shared, float* out, size_t count, bool bypass) {
  const Conversion conversion = shared;
  size_t i = 0;
  if (bypass) {
    constexpr size_t kLine = 64 / sizeof(float);
    for (; i < count && reinterpret_cast<uintptr_t>(out + i) % 64; ++i) out[i] = converted<float>(in[i], conversion);
    for (; i + kLine <= count; i += kLine) {
      for (size_t j = i; j < i + kLine; j += kFloats) {
        store_bypassing(out + j, converted(load_floats(in + j), conversion));
      }
    }
  }
  for (; i + kFloats <= count; i += kFloats) store(out + i, converted(load_floats(in + i), conversion));
  for (; i < count; ++i) out[i] = converted<float>(in[i], conversion);
}

// Series, since libm is slow and differs between systems. `rest` is 1 - u, rounded on its own to keep its precision.
PP_INLINE Floats log_of_rest(Floats u, Floats rest) {
  // rest = 2^exponent * (1 + excess), with 1 + excess between the roots of 1/2 and 2.
  const Ints exponent = (bits_as<Ints>(rest) - 0x3f3504f3) >> 23;
  const Floats excess = exponent == 0 ? -u : bits_as<Floats>(bits_as<Ints>(rest) - exponent * (1 << 23)) - 1;
  const Floats z = excess / (excess + 2), zz = z * z;
  Floats series = all(2.f / 9);
  for (int n = 7; n > 0; n -= 2) series = multiply_add(series, zz, all(2.f / static_cast<float>(n)));
  return multiply_add(to_floats(exponent), all(0.69314718f), series * z);
}

PP_INLINE Floats cosine_of_turns(Floats turns) {
  const Floats x = (greater(turns - 0.5f, 0.5f - turns) - 0.25f) * 6.2831853f, xx = x * x;  // the angle of a sine
  Floats series = all(1);
  for (int n = 10; n > 0; n -= 2) series = multiply_add(series, xx * (-1.f / static_cast<float>(n * n + n)), all(1));
  return series * x;
}

void noise(uint64_t key, uint64_t first, float* out, size_t count) {
  constexpr size_t kBlock = 64;
  float draws[kBlock] = {}, rests[kBlock] = {}, turns[kBlock] = {}, normals[kBlock];
  for (size_t start = 0; start < count; start += kBlock) {
    const size_t size = std::min(kBlock, count - start);
    for (size_t i = 0; i < size; ++i) {
      const double draw = unit(fold(key, 2 * (first + start + i)));
      draws[i] = static_cast<float>(draw);
      rests[i] = static_cast<float>(1 - draw);
      turns[i] = static_cast<float>(unit(fold(key, 2 * (first + start + i) + 1)));
    }
    for (size_t i = 0; i < size; i += kFloats) {
      const Floats radius = square_root(log_of_rest(load<Floats>(draws + i), load<Floats>(rests + i)) * -2);
      store(normals + i, radius * cosine_of_turns(load<Floats>(turns + i)));
    }
    std::memcpy(out + start, normals, size * sizeof(float));
  }
}
