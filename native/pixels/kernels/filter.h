// Kernels that mix neighbours.

void sharpen_row(const uint8_t* in, std::ptrdiff_t stride, float softness, uint8_t* out, int count) {
  for (int x = 0; x < count; x += kFloats) {
    const Ints middle = load_levels(in + x);
    Ints sum = middle * 4;
    for (int dy = -1; dy <= 1; ++dy) {
      for (int dx = -1; dx <= 1; ++dx) sum += load_levels(in + x + dy * stride + dx);
    }
    const Floats smooth = round_even(to_floats(sum) * (1.f / 13)), level = to_floats(middle);
    store_truncated(out + x, multiply_add(smooth - level, all(softness), level));
  }
}

// A radius of -1 stands for one known only at run time.
template <int kRadius>
PP_INLINE void box_run(const uint8_t* const* taps, int radius, uint32_t inner, uint32_t outer, uint8_t* __restrict out,
                       int count) {
  constexpr int kBlock = 1024;
  uint16_t sums[kBlock];
  for (int start = 0; start < count; start += kBlock) {
    const int size = std::min(kBlock, count - start);
    const uint8_t *middle = taps[0] + start, *above = taps[-1] + start, *below = taps[1] + start;
    if (kRadius < 0) {
      std::copy_n(middle, size, sums);
      for (int k = 1; k <= radius; ++k) {
        const uint8_t *upper = taps[-k] + start, *lower = taps[k] + start;
        for (int i = 0; i < size; ++i) sums[i] += upper[i] + lower[i];
      }
    }
    const uint8_t *before = taps[-radius - 1] + start, *after = taps[radius + 1] + start;
    for (int i = 0; i < size; ++i) {
      const uint16_t sum = kRadius < 0 ? sums[i] : kRadius == 0 ? middle[i] : middle[i] + above[i] + below[i];
      const uint16_t ends = before[i] + after[i];
      out[start + i] = static_cast<uint8_t>((sum * inner + ends * outer + (1 << 23)) >> 24);
    }
  }
}

void box_row(const uint8_t* const* taps, int radius, uint32_t inner, uint32_t outer, uint8_t* out, int count) {
  if (radius == 0) return box_run<0>(taps, radius, inner, outer, out, count);
  if (radius == 1) return box_run<1>(taps, radius, inner, outer, out, count);
  box_run<-1>(taps, radius, inner, outer, out, count);
}
