// The two passes of a Gaussian blur.

void widen(const uint8_t* in, float* out, int count) {
#pragma GCC unroll 2
  for (int x = 0; x < count; x += kFloats) store(out + x, load_floats(in + x));
}

// Several sums at once, to hide the latency of each. `tap(k)` gives the floats that lie k away.
template <int kVectors, typename Tap>
PP_INLINE void weigh_taps(Tap tap, const float* weights, int radius, Floats* sums) {
  for (int v = 0; v < kVectors; ++v) sums[v] = load<Floats>(tap(0) + v * kFloats) * weights[0];
  for (std::ptrdiff_t k = 1; k <= radius; ++k) {
    const float *before = tap(-k), *after = tap(k);
    for (int v = 0; v < kVectors; ++v) {
      const Floats pair = load<Floats>(before + v * kFloats) + load<Floats>(after + v * kFloats);
      sums[v] = multiply_add(pair, all(weights[k]), sums[v]);
    }
  }
}

template <int kVectors>
PP_INLINE void blur_down_at(const float* const* rows, const float* weights, int radius, float* out, int x) {
  Floats sums[kVectors];
  weigh_taps<kVectors>([=](std::ptrdiff_t k) { return rows[k] + x; }, weights, radius, sums);
  for (int v = 0; v < kVectors; ++v) store(out + x + v * kFloats, sums[v]);
}

template <int kVectors>
PP_INLINE void blur_across_at(const float* in, const float* weights, int radius, uint8_t* out) {
  Floats sums[kVectors];
  weigh_taps<kVectors>([=](std::ptrdiff_t k) { return in + k; }, weights, radius, sums);
  for (int first = 0; first < kVectors; first += kRun) {
    Ints run[kRun] = {};
    for (int v = 0; v < std::min(kRun, kVectors); ++v) run[v] = to_nearest(sums[first + v]);
    store_saturated(out + first * kFloats, run);
  }
}

void blur_down(const float* const* rows, const float* weights, int radius, float* out, int count) {
  int x = 0;
  for (; x + 6 * kFloats < count; x += 8 * kFloats) blur_down_at<8>(rows, weights, radius, out, x);
  if (x + 2 * kFloats < count) blur_down_at<4>(rows, weights, radius, out, x), x += 4 * kFloats;
  if (x < count) blur_down_at<2>(rows, weights, radius, out, x);
}

void blur_across(const float* in, const float* weights, int radius, uint8_t* out, int count) {
  int x = 0;
  for (; x + 6 * kFloats < count; x += 8 * kFloats) blur_across_at<8>(in + x, weights, radius, out + x);
  if (x + 2 * kFloats < count) blur_across_at<4>(in + x, weights, radius, out + x), x += 4 * kFloats;
  if (x < count) blur_across_at<2>(in + x, weights, radius, out + x);
}
