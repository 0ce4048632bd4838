// Kernels on channels that need only whole numbers.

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
