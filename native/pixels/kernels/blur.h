// The two passes of a Gaussian blur. Loads limit both, so short radii have forms in which outputs share their loads.

// Narrower vectors do without those forms, which would be very long where a multiply-add is emulated.
constexpr int kLongestUnrolled = kFloats >= 8 ? 8 : 0;

template <int kRadius>
PP_INLINE void unrolled_down(const uint8_t* const* rows, const float* weights, PlaneOf<float> out) {
  const uint8_t* from[kBlurRows + 2 * kRadius];
  std::copy_n(rows - kRadius, kBlurRows + 2 * kRadius, from);
  Floats shares[kRadius + 1];
  for (int k = 0; k <= kRadius; ++k) shares[k] = all(weights[k]);
  for (std::ptrdiff_t x = 0; x < out.width; x += kFloats) {
    Floats taps[kBlurRows + 2 * kRadius];
    PP_UNROLL(16)
    for (int i = 0; i < 2 * kRadius; ++i) taps[i] = load_floats(from[i] + x);
    PP_UNROLL(8)
    for (int y = 0; y < kBlurRows; ++y) {
      Floats* const middle = taps + kRadius + y;
      middle[kRadius] = load_floats(from[y + 2 * kRadius] + x);
      Floats sum = *middle * shares[0];
      PP_UNROLL(8)
      for (int k = 1; k <= kRadius; ++k) sum = multiply_add(middle[-k] + middle[k], shares[k], sum);
      store(out.row(y) + x, sum);
    }
  }
}

// Several sums at once, to hide the latency of each.
void looped_down(const uint8_t* const* rows, const float* weights, int radius, float* out, int count) {
  for (int x = 0; x < count; x += kRunPixels) {
    Floats sums[kRun];
    for (int v = 0; v < kRun; ++v) sums[v] = load_floats(rows[0] + x + v * kFloats) * weights[0];
    for (int k = 1; k <= radius; ++k) {
      for (int v = 0; v < kRun; ++v) {
        const Ints pair = load_levels(rows[-k] + x + v * kFloats) + load_levels(rows[k] + x + v * kFloats);
        sums[v] = multiply_add(to_floats(pair), all(weights[k]), sums[v]);
      }
    }
    for (int v = 0; v < kRun; ++v) store(out + x + v * kFloats, sums[v]);
  }
}

template <int kRadius = kLongestUnrolled>
void blur_down(const uint8_t* const* rows, const float* weights, int radius, PlaneOf<float> out) {
  if constexpr (kRadius == 0) {
    for (int y = 0; y < out.height; ++y) looped_down(rows + y, weights, radius, out.row(y), out.width);
  } else {
    radius == kRadius ? unrolled_down<kRadius>(rows, weights, out) : blur_down<kRadius - 1>(rows, weights, radius, out);
  }
}

PP_INLINE void add_taps(Floats* sums, const float* middle, std::ptrdiff_t k, float weight) {
  for (int v = 0; v < kRun; ++v, middle += kFloats) {
    sums[v] = multiply_add(load<Floats>(middle - k) + load<Floats>(middle + k), all(weight), sums[v]);
  }
}

// The radius is known to the compiler, unless `kRadius` is 0.
template <int kRadius = kLongestUnrolled>
void blur_across(PlaneOf<float> in, const float* __restrict weights, int radius, Plane out) {
  if constexpr (kRadius > 0) {
    if (radius != kRadius) return blur_across<kRadius - 1>(in, weights, radius, out);
  }
  for (int y = 0; y < in.height; ++y) {
    for (std::ptrdiff_t x = 0; x < in.width; x += kRunPixels) {
      const float* const middle = in.row(y) + x;
      Floats sums[kRun];
      for (int v = 0; v < kRun; ++v) sums[v] = load<Floats>(middle + v * kFloats) * weights[0];
      if constexpr (kRadius > 0) {
        PP_UNROLL(8)
        for (int k = 1; k <= kRadius; ++k) add_taps(sums, middle, k, weights[k]);
      } else {
        for (int k = 1; k <= radius; ++k) add_taps(sums, middle, k, weights[k]);
      }
      Ints run[kRun];
      for (int v = 0; v < kRun; ++v) run[v] = to_nearest(sums[v]);
      store_saturated(out.row(y) + x, run);
    }
  }
}
