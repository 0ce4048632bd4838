// Affine warps. Positions are computed in torch's precision and order, so that a tie falls on the same pixel.

constexpr int kWarpBlock = 256;

// Where pixels x onwards of a row lie along a side of the source, counted from the centre of its first pixel.
// The result stays on the border.
PP_INLINE Floats source_position(const WarpRow& row, const float* terms, int x, int side) {
  static constexpr int32_t kCounting[] = {0, 1, 2, 3, 4, 5, 6, 7};
  const Floats column = to_floats(load<Ints>(kCounting) + x) + row.first;
  const Floats grid = multiply_add(all(row.row), all(terms[1]), column * terms[0]) + terms[2];
  return clamped(multiply_add(grid + 1, all(static_cast<float>(side) / 2), all(-0.5f)), -1, static_cast<float>(side));
}

// Past 2^24 a float cannot hold every side, so the limit is applied again to the integer.
PP_INLINE Ints index_up_to(Floats whole, int last) { return lesser(to_ints(whole), Ints{} + last); }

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
    for (int c = 0; c < planes; ++c) {
      const uint8_t* from = in[c].data;
      uint8_t* to = out[c] + start;
#pragma GCC unroll 4
      for (int i = 0; i < size; ++i) to[i] = from[offsets[i]];
    }
  }
}

// How much of a blend of two neighbours comes from inside the image.
PP_INLINE Floats coverage(Floats position, int side) {
  return lesser(lesser(position + 1, static_cast<float>(side) - position), all(1));
}

void warp_bilinear(const ConstPlane* in, int planes, const WarpRow& row, const float* fill, uint8_t* const* out) {
  const int width = in->width, height = in->height, stride = static_cast<int>(in->stride);
  int32_t offsets[kWarpBlock];
  float rights[kWarpBlock], downs[kWarpBlock], insides[kWarpBlock];
  uint8_t corners[kWarpBlock][4];
  for (int start = 0; start < row.width; start += kWarpBlock) {
    const int size = (std::min(kWarpBlock, row.width - start) + kFloats - 1) / kFloats * kFloats;
    for (int i = 0; i < size; i += kFloats) {
      const Floats x = source_position(row, row.x, start + i, width);
      const Floats y = source_position(row, row.y, start + i, height);
      const Ints left = index_up_to(round_down(x), width - 1), top = index_up_to(round_down(y), height - 1);
      store(offsets + i, top * stride + left);
      store(rights + i, x - to_floats(left));
      store(downs + i, y - to_floats(top));
      store(insides + i, coverage(x, width) * coverage(y, height));
    }
    for (int c = 0; c < planes; ++c) {
      const uint8_t* from = in[c].data;
      uint8_t* to = out[c] + start;
      for (int i = 0; i < size; ++i) {
        std::memcpy(corners[i], from + offsets[i], 2);
        std::memcpy(corners[i] + 2, from + offsets[i] + stride, 2);
      }
      for (int i = 0; i < size; i += kFloats) {
        const Ints four = load<Ints>(corners[i]);
        const Floats right = load<Floats>(rights + i), down = load<Floats>(downs + i);
        Floats level = to_floats(four & 255) * ((1 - down) * (1 - right));
        level = multiply_add(to_floats(four >> 8 & 255), (1 - down) * right, level);
        level = multiply_add(to_floats(four >> 16 & 255), down * (1 - right), level);
        level = multiply_add(to_floats(four >> 24 & 255), down * right, level);
        if (fill) level = (level - fill[c]) * load<Floats>(insides + i) + fill[c];
        store_truncated(to + i, round_even(level));
      }
    }
  }
}
