// Warps. Positions are computed in torch's precision and order, so that a tie falls on the same pixel.

constexpr int kWarpBlock = 256;

// Where pixels x onwards of a row lie along a side of the source, counted from the centre of its first pixel.
// The result is at most `reach` pixels outside.
PP_INLINE Floats source_position(const WarpRow& row, const float* terms, int x, int side, int reach = 1) {
  const Floats column = to_floats(load<Ints>(kCounting) + x) + row.first;
  const float half = static_cast<float>(side) / 2;
  Floats grid = column * terms[0] + row.row * terms[1] + terms[2];
  if (row.perspective) {
    const Floats depth = column * row.depth[0] + (row.row * row.depth[1] + 1);
    grid = (column * terms[0] + (row.row * terms[1] + terms[2])) / depth / half - 1;
  }
  return clamped((grid + 1) * half - 0.5f, static_cast<float>(-reach), static_cast<float>(side - 1 + reach));
}

template <int kPlanes>
PP_INLINE void copy_pixels(const ConstPlane* in, const int32_t* offsets, int count, uint8_t* const* out, int start) {
  const uint8_t* from[kPlanes];
  uint8_t* to[kPlanes];
  for (int c = 0; c < kPlanes; ++c) from[c] = in[c].data, to[c] = out[c] + start;
#pragma GCC unroll 4
  for (int i = 0; i < count; ++i) {
    const std::ptrdiff_t offset = offsets[i];
    for (int c = 0; c < kPlanes; ++c) to[c][i] = from[c][offset];
  }
}

void warp_nearest(const ConstPlane* in, int planes, const WarpRow& row, uint8_t* const* out) {
  const int width = in->width, height = in->height, stride = static_cast<int>(in->stride);
  int32_t offsets[kWarpBlock];
  for (int start = 0; start < row.width; start += kWarpBlock) {
    const int size = std::min(kWarpBlock, row.width - start);
    for (int i = 0; i < size; i += kFloats) {
      const Ints x = index_up_to(round_even(source_position(row, row.x, start + i, width)), width);
      const Ints y = index_up_to(round_even(source_position(row, row.y, start + i, height)), height);
      store(offsets + i, y * stride + x);
    }
    if (planes == 3) {
      copy_pixels<3>(in, offsets, size, out, start);
    } else {
      for (int c = 0; c < planes; ++c) copy_pixels<1>(in + c, offsets, size, out + c, start);
    }
  }
}

void pair_rows(const uint8_t* in, std::ptrdiff_t stride, uint8_t* __restrict out, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    out[2 * i] = in[i];
    out[2 * i + 1] = in[i + stride];
  }
}

template <int kPlanes>
PP_INLINE void gather(const ConstPlane* in, const int32_t* offsets, int count, int32_t (*corners)[kWarpBlock]) {
  const uint8_t* from[kPlanes];
  for (int c = 0; c < kPlanes; ++c) from[c] = in[c].data;
#pragma GCC unroll 4
  for (int i = 0; i < count; ++i) {
    const std::ptrdiff_t offset = offsets[i];
    for (int c = 0; c < kPlanes; ++c) corners[c][i] = load<int32_t>(from[c] + 2 * offset);
  }
}

// The weights of a left and a right neighbour, as the two halves of an integer.
PP_INLINE Ints paired_weights(Floats share, Floats right) {
  const Floats whole = round_even(share * kWarpUnit), part = round_even(whole * right);
  return to_ints(whole - part) | to_ints(part) << 16;
}

void warp_bilinear(const ConstPlane* in, int planes, const WarpRow& row, const float* fill, uint8_t* const* out) {
  const int width = in->width, height = in->height, stride = static_cast<int>(in->stride);
  int32_t offsets[kWarpBlock], uppers[kWarpBlock], lowers[kWarpBlock], corners[kMaxChannels][kWarpBlock];
  float insides[kWarpBlock];
  for (int start = 0; start < row.width; start += kWarpBlock) {
    const int size = (std::min(kWarpBlock, row.width - start) + kFloats - 1) / kFloats * kFloats;
    for (int i = 0; i < size; i += kFloats) {
      const Floats x = source_position(row, row.x, start + i, width);
      const Floats y = source_position(row, row.y, start + i, height);
      const Ints left = index_up_to(round_down(x), width - 1), top = index_up_to(round_down(y), height - 1);
      const Floats right = x - to_floats(left), down = y - to_floats(top);
      store(offsets + i, top * stride + left);
      store(uppers + i, paired_weights(1 - down, right));
      store(lowers + i, paired_weights(down, right));
      store(insides + i, fill ? coverage(x, width) * coverage(y, height) : all(1));
    }
    if (planes == 3) {
      gather<3>(in, offsets, size, corners);
    } else {
      for (int c = 0; c < planes; ++c) gather<1>(in + c, offsets, size, corners + c);
    }
    for (int c = 0; c < planes; ++c) {
      uint8_t* to = out[c] + start;
      const Floats outside = all(fill ? fill[c] : 0);
      for (int i = 0; i < size; i += kFloats) {
        const Ints four = load<Ints>(corners[c] + i);
        const Ints sum = dot_halves(four & 0xff00ff, load<Ints>(uppers + i)) +
                         dot_halves(four >> 8 & 0xff00ff, load<Ints>(lowers + i));
        const Floats level = multiply_add(to_floats(sum), all(1 / kWarpUnit), -outside);
        store_truncated(to + i, round_even(multiply_add(level, load<Floats>(insides + i), outside)));
      }
    }
  }
}
