// Kernels that mix channels in floats. They round as torch does, operation by operation, since the result is then
// truncated and the last bit can decide a level.

// Not yet rounded down.
PP_INLINE Floats luma(Floats r, Floats g, Floats b) {
  return multiply_add(b, all(0.114f), multiply_add(g, all(0.587f), r * 0.2989f));
}

PP_INLINE Ints grey_at(const uint8_t* const* rgb, size_t i) {
  return to_ints(luma(load_floats(rgb[0] + i), load_floats(rgb[1] + i), load_floats(rgb[2] + i)));
}

void grey(const uint8_t* const* rgb, uint8_t* out, size_t count) {
  const uint8_t* const from[] = {rgb[0], rgb[1], rgb[2]};
  for (size_t i = 0; i < count; i += kRunPixels) {
    Ints run[kRun];
    for (int v = 0; v < kRun; ++v) run[v] = grey_at(from, i + v * kFloats);
    store_saturated(out + i, run);
  }
}

uint64_t sum_grey(const uint8_t* const* rgb, size_t count) {
  constexpr size_t kBlock = 1 << 16;  // so that a sum fits 32 bits
  const size_t whole = count / kFloats * kFloats;
  uint64_t total = 0;
  int32_t parts[kFloats];
  for (size_t start = 0; start < whole; start += kBlock) {
    Ints sums{};
    for (size_t i = start, end = std::min(start + kBlock, whole); i < end; i += kFloats) sums += grey_at(rgb, i);
    store(parts, sums);
    for (int32_t part : parts) total += part;
  }
  store(parts, grey_at(rgb, whole));
  for (size_t i = whole; i < count; ++i) total += parts[i - whole];
  return total;
}

// With `kOverflows`, a level may come out beyond 16 bits.
template <bool kOverflows>
PP_INLINE void saturate_runs(const uint8_t* const* rgb, float factor, float rest, uint8_t* const* out, size_t count) {
  const uint8_t* const from[] = {rgb[0], rgb[1], rgb[2]};
  uint8_t* const to[] = {out[0], out[1], out[2]};
  for (size_t i = 0; i < count; i += kRunPixels) {
    Ints runs[3][kRun];
    PP_UNROLL(4)
    for (int v = 0; v < kRun; ++v) {
      Floats levels[3];
      for (int c = 0; c < 3; ++c) levels[c] = load_floats(from[c] + i + v * kFloats);
      const Floats level = to_floats(to_ints(luma(levels[0], levels[1], levels[2])));
      for (int c = 0; c < 3; ++c) {
        const Floats mixed = multiply_add(level, all(rest), levels[c] * factor);
        runs[c][v] = to_ints(kOverflows ? clamped(mixed, 0, 255) : mixed);
      }
    }
    for (int c = 0; c < 3; ++c) store_saturated(to[c] + i, runs[c]);
  }
}

void saturate(const uint8_t* const* rgb, float factor, float rest, uint8_t* const* out, size_t count) {
  if (factor < 100) return saturate_runs<false>(rgb, factor, rest, out, count);
  saturate_runs<true>(rgb, factor, rest, out, count);
}

PP_INLINE Floats fraction(Floats v) { return v - round_down(v); }

struct Hsv {
  Floats sixths, s, v;
};

// One vector of pixels, from `i` onwards.
PP_INLINE Hsv load_hsv(const uint8_t* const* rgb, size_t i) {
  constexpr float kUnit = 1.0 / 255;
  const Floats r = load_floats(rgb[0] + i) * kUnit, g = load_floats(rgb[1] + i) * kUnit;
  const Floats b = load_floats(rgb[2] + i) * kUnit;
  const Floats v = greater(greater(r, g), b), range = v - lesser(lesser(r, g), b);
  const Floats divisor = range == 0 ? all(1) : range, s = range / (range == 0 ? all(1) : v);
  // The hue lies between the two other primaries, by how far each falls short of the strongest.
  const Floats ahead = v == r ? b : v == g ? r : g, behind = v == r ? g : v == g ? b : r;
  const Floats primary = v == r ? all(0) : v == g ? all(2) : all(4);
  return {(v - ahead) / divisor + primary - (v - behind) / divisor, s, v};
}

PP_INLINE void store_turned(uint8_t* const* out, size_t i, const Hsv& hsv, float turn) {
  const Floats s = hsv.s, v = hsv.v;
  const Floats hue = fraction(fraction(hsv.sixths * static_cast<float>(1.0 / 6) + 1) + turn) * 6;
  const Floats whole = round_down(hue), part = s * (hue - whole);
  const Floats sector = whole == 6 ? all(0) : whole;
  const Floats floor = (1 - s) * v, falling = (1 - part) * v, rising = (part + (1 - s)) * v;
  const Floats mixed[] = {
      sector == 1                             ? falling
      : sector == 4                           ? rising
      : (sector - 2.5f) * (sector - 2.5f) < 1 ? floor
                                              : v,
      sector == 0   ? rising
      : sector == 3 ? falling
      : sector > 3  ? floor
                    : v,
      sector == 2   ? rising
      : sector == 5 ? falling
      : sector < 2  ? floor
                    : v,
  };
  for (int c = 0; c < 3; ++c) store_levels(out[c] + i, to_ints(mixed[c] * 255.999f));
}
