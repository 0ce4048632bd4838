// Kernels that mix channels. Those on floats round as torch does, operation by operation, since the result is then
// truncated and the last bit can decide a level.

PP_INLINE Floats load_floats(const uint8_t* from) { return to_floats(load_levels(from)); }
PP_INLINE void store_truncated(uint8_t* to, Floats v) { store_levels(to, to_ints(clamped(v, 0, 255))); }

// Compilers turn this loop and the next into vector code by themselves.
template <int kChannels>
PP_INLINE void split_into(const uint8_t* __restrict in, uint8_t* __restrict r, uint8_t* __restrict g,
                          uint8_t* __restrict b, uint8_t* __restrict a, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    r[i] = in[i * kChannels];
    g[i] = in[i * kChannels + 1];
    b[i] = in[i * kChannels + 2];
    if (kChannels == 4) a[i] = in[i * kChannels + 3];
  }
}

void pillow_grey(const uint8_t* const* rgb, uint8_t* __restrict out, size_t count) {
  const uint8_t *r = rgb[0], *g = rgb[1], *b = rgb[2];
  for (size_t i = 0; i < count; ++i) out[i] = (r[i] * 19595 + g[i] * 38470 + b[i] * 7471 + 0x8000) >> 16;
}

void split(const uint8_t* in, int channels, uint8_t* const* out, size_t count) {
  if (channels == 3) return split_into<3>(in, out[0], out[1], out[2], nullptr, count);
  split_into<4>(in, out[0], out[1], out[2], out[3], count);
}

PP_INLINE Floats luma(Floats r, Floats g, Floats b) {
  return round_down(multiply_add(b, all(0.114f), multiply_add(g, all(0.587f), r * 0.2989f)));
}

void grey(const uint8_t* const* rgb, uint8_t* out, size_t count) {
  const uint8_t *r = rgb[0], *g = rgb[1], *b = rgb[2];
  for (size_t i = 0; i < count; i += kFloats) {
    store_levels(out + i, to_ints(luma(load_floats(r + i), load_floats(g + i), load_floats(b + i))));
  }
}

void saturate(const uint8_t* const* rgb, float factor, float rest, uint8_t* const* out, size_t count) {
  const uint8_t* const from[] = {rgb[0], rgb[1], rgb[2]};
  uint8_t* const to[] = {out[0], out[1], out[2]};
  for (size_t i = 0; i < count; i += kFloats) {
    const Floats v[] = {load_floats(from[0] + i), load_floats(from[1] + i), load_floats(from[2] + i)};
    const Floats level = luma(v[0], v[1], v[2]);
    for (int c = 0; c < 3; ++c) store_truncated(to[c] + i, multiply_add(level, all(rest), v[c] * factor));
  }
}

PP_INLINE Floats fraction(Floats v) { return v - round_down(v); }

// Into HSV and back, a block at a time: as one loop, the chain of dependent operations is too long to overlap.
void turn_hue(const uint8_t* const* rgb, float turn, uint8_t* const* out, size_t count) {
  constexpr size_t kBlock = 256;
  float hues[kBlock], saturations[kBlock], values[kBlock];
  const Floats one = all(1);
  for (size_t start = 0; start < count; start += kBlock) {
    const size_t size = std::min(kBlock, count - start);
    const uint8_t *red = rgb[0] + start, *green = rgb[1] + start, *blue = rgb[2] + start;
    for (size_t i = 0; i < size; i += kFloats) {
      constexpr float kUnit = 1.0 / 255;
      const Floats r = load_floats(red + i) * kUnit, g = load_floats(green + i) * kUnit;
      const Floats b = load_floats(blue + i) * kUnit;
      const Floats top = greater(greater(r, g), b), range = top - lesser(lesser(r, g), b);
      const Floats divisor = range == 0 ? one : range;
      // The hue lies between the two other primaries, by how far each falls short of the strongest.
      const Floats ahead = top == r ? b : top == g ? r : g, behind = top == r ? g : top == g ? b : r;
      const Floats primary = top == r ? all(0) : top == g ? all(2) : all(4);
      store(hues + i, (top - ahead) / divisor + primary - (top - behind) / divisor);
      store(saturations + i, range / (range == 0 ? one : top));
      store(values + i, top);
    }
    uint8_t* const to[] = {out[0] + start, out[1] + start, out[2] + start};
    for (size_t i = 0; i < size; i += kFloats) {
      const Floats hue = fraction(fraction(load<Floats>(hues + i) * static_cast<float>(1.0 / 6) + 1) + turn) * 6;
      const Floats s = load<Floats>(saturations + i), v = load<Floats>(values + i);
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
      for (int c = 0; c < 3; ++c) store_levels(to[c] + i, to_ints(mixed[c] * 255.999f));
    }
  }
}
