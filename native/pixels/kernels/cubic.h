// Bicubic warps, which share their positions with the other warps.

// The weights of the four neighbours of a position that lies `t` past the second. `slope` is Keys's parameter a.
PP_INLINE void cubic_weights(Floats t, float slope, Floats* weights) {
  const Floats rest = 1 - t, bend = t * rest * slope;
  weights[0] = bend * rest;
  weights[3] = bend * t;
  weights[2] = t * t * (3 - 2 * t) - weights[0];
  weights[1] = 1 - weights[0] - weights[2] - weights[3];
}

// How much of that blend comes from inside the image. `second` is the second neighbour's place.
PP_INLINE Floats cubic_coverage(const Floats* weights, Floats second, int side) {
  Floats sum = all(0);
  for (int k = 0; k < 4; ++k) {
    const Floats place = second + static_cast<float>(k - 1);
    sum += lesser(place, static_cast<float>(side - 1) - place) >= 0 ? weights[k] : all(0);
  }
  return sum;
}

// Two signed weights as the halves of an integer.
PP_INLINE Ints signed_pair(Floats low, Floats high) {
  return (to_ints(round_even(low * kWarpUnit)) & 0xffff) + to_ints(round_even(high * kWarpUnit)) * 0x10000;
}

void warp_bicubic(const ConstPlane* in, int planes, const WarpRow& row, float slope, const float* fill,
                  uint8_t* const* out) {
  const int width = in->width, height = in->height, stride = static_cast<int>(in->stride);
  int32_t offsets[kWarpBlock], evens[kWarpBlock], odds[kWarpBlock], fours[4][kWarpBlock];
  float downs[4][kWarpBlock], insides[kWarpBlock];
  for (int start = 0; start < row.width; start += kWarpBlock) {
    const int size = (std::min(kWarpBlock, row.width - start) + kFloats - 1) / kFloats * kFloats;
    for (int i = 0; i < size; i += kFloats) {
      const Floats x = source_position(row, row.x, start + i, width, 2);
      const Floats y = source_position(row, row.y, start + i, height, 2);
      const Ints left = index_up_to(round_down(x), width), top = index_up_to(round_down(y), height);
      Floats across[4], down[4];
      cubic_weights(x - to_floats(left), slope, across);
      cubic_weights(y - to_floats(top), slope, down);
      store(offsets + i, (top - 1) * stride + (left - 1));
      store(evens + i, signed_pair(across[0], across[2]));
      store(odds + i, signed_pair(across[1], across[3]));
      for (int k = 0; k < 4; ++k) store(downs[k] + i, down[k] * (1 / kWarpUnit));
      store(insides + i,
            fill ? cubic_coverage(across, to_floats(left), width) * cubic_coverage(down, to_floats(top), height)
                 : all(1));
    }
    for (int c = 0; c < planes; ++c) {
      const uint8_t* from = in[c].data;
#pragma GCC unroll 2
      for (int i = 0; i < size; ++i) {
        const uint8_t* corner = from + offsets[i];
        for (int k = 0; k < 4; ++k) fours[k][i] = load<int32_t>(corner + k * in->stride);
      }
      uint8_t* to = out[c] + start;
      const Floats outside = all(fill ? fill[c] : 0);
      for (int i = 0; i < size; i += kFloats) {
        const Ints even = load<Ints>(evens + i), odd = load<Ints>(odds + i);
        Floats level = -outside;
        for (int k = 0; k < 4; ++k) {
          const Ints four = load<Ints>(fours[k] + i);
          const Ints sum = dot_halves(four & 0xff00ff, even) + dot_halves(four >> 8 & 0xff00ff, odd);
          level = multiply_add(to_floats(sum), load<Floats>(downs[k] + i), level);
        }
        store_truncated(to + i, round_even(multiply_add(level, load<Floats>(insides + i), outside)));
      }
    }
  }
}
