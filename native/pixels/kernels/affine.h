// The kernels of pixels/affine.h, for x86. None uses a gather instruction, which is slow on AMD's CPUs, and on Intel's
// with the microcode against Downfall.

static_assert(kAffineRun % kRunPixels == 0 && kTileSide % kAffineRun == 0);

// As paired_weights, for a share that is rounded already.
PP_INLINE Ints split_weight(Floats whole, Floats right) {
  const Ints part = to_nearest(whole * right);
  return (to_ints(whole) - part) | part << 16;
}

// A weighted sum of four neighbours, faded towards the fill.
PP_INLINE Ints blended_level(Ints sum, Floats inside, Floats fill) {
  return to_nearest(multiply_add(multiply_add(to_floats(sum), all(1 / kWarpUnit), -fill), inside, fill));
}

template <int kPlanes>
PP_INLINE void upright_planes(const UprightColumns columns, const UprightRow row, int plane, const float* fill) {
  Floats fills[kPlanes];
  for (int c = 0; c < kPlanes; ++c) fills[c] = all(fill[plane + c]);
  for (std::ptrdiff_t start = 0; start < columns.count; start += kRunPixels) {
    Ints runs[kPlanes][kRun];
    PP_UNROLL(4)
    for (int v = 0; v < kRun; ++v) {
      const size_t x = start + v * kFloats;
      const Floats right = load<Floats>(columns.shares + x),
                   inside = load<Floats>(columns.coverages + x) * row.coverage;
      const Ints uppers = split_weight(all(row.weights[0]), right), lowers = split_weight(all(row.weights[1]), right);
      const Bytes picks = load<Bytes>(columns.picks + x);
      const std::ptrdiff_t window = columns.windows[x / kFloats];
      for (int c = 0; c < kPlanes; ++c) {
        const uint8_t* const* sources = row.sources[plane + c];
        const Ints sum = dot_halves(Ints(pick_in_window(sources[0] + window, picks)), uppers) +
                         dot_halves(Ints(pick_in_window(sources[1] + window, picks)), lowers);
        runs[c][v] = blended_level(sum, inside, fills[c]);
      }
    }
    for (int c = 0; c < kPlanes; ++c) store_saturated(row.out[plane + c] + start, runs[c]);
  }
}

void upright_row(const UprightColumns& columns, const UprightRow& row, int planes, const float* fill) {
  if (planes == 3) return upright_planes<3>(columns, row, 0, fill);
  for (int c = 0; c < planes; ++c) upright_planes<1>(columns, row, c, fill);
}

void interleave(const Image& rgb, const Rect& part, uint32_t* out, int stride) {
  const std::ptrdiff_t step = rgb.stride, corner = part.top * step + part.left, width = part.width;
  const uint8_t *r = rgb.data[0], *g = rgb.data[1], *b = rgb.data[2];
  for (std::ptrdiff_t y = 0, height = part.height; y < height; ++y) {
    for (std::ptrdiff_t x = 0; x < width; x += kFloats) {
      const std::ptrdiff_t i = corner + y * step + x;
      store(out + y * stride + x, load_levels(r + i) | load_levels(g + i) << 8 | load_levels(b + i) << 16);
    }
  }
}

// As source_position, for the pixels of a tile along one side of the source.
class TileAxis {
 public:
  PP_INLINE TileAxis(const Tile& tile, const WarpRow& first_row, const float* terms, int side)
      : side(side), first_row_(first_row.row), down_(terms[1]), shift_(terms[2]) {
    // Columns past the tile's last repeat it, so that they read nothing more.
    for (int i = 0; i < kTileSide; i += kFloats) {
      const Ints x = lesser(load<Ints>(kCounting) + i, Ints{} + (tile.rect.width - 1)) + tile.rect.left;
      store(across_ + i, (to_floats(x) + first_row.first) * terms[0]);
    }
  }

  template <bool kHasBorder>
  PP_INLINE Floats position(int i, int y) const {
    const Floats grid = load<Floats>(across_ + i) + (static_cast<float>(y) + first_row_) * down_ + shift_;
    const Floats at = (grid + 1) * (static_cast<float>(side) / 2) - 0.5f;
    return kHasBorder ? clamped(at, -1, static_cast<float>(side)) : at;
  }

  // The first of the two neighbours.
  template <bool kHasBorder>
  PP_INLINE Ints first(Floats at) const {
    return kHasBorder ? index_up_to(round_down(at), side - 1) : to_ints(at);
  }

  const int side;

 private:
  const float first_row_, down_, shift_;
  alignas(kBytes) float across_[kTileSide];
};

PP_INLINE Ints offsets_in(const Tile& tile, Ints x, Ints y) {
  return dot_halves(y, Ints{} + tile.stride) + x - (tile.held.top * tile.stride + tile.held.left);
}

void nearest_tile(const Tile& shared, const WarpRow& first_row, const Image& image) {
  static constexpr uint8_t kFirsts[] = {0, 1, 2, 3, 8, 9, 10, 11, 0, 0, 0, 0, 0, 0, 0, 0};
  const Tile tile = shared;
  const Image out = image;
  const TileAxis across(tile, first_row, first_row.x, tile.source_width);
  const TileAxis down(tile, first_row, first_row.y, tile.source_height);
  const int width = (tile.rect.width + kRunPixels - 1) / kRunPixels * kRunPixels;
  alignas(kBytes) int32_t offsets[kTileSide];
  for (int y = tile.rect.top; y < tile.rect.bottom(); ++y) {
    for (int i = 0; i < width; i += kFloats) {
      store(offsets + i,
            offsets_in(tile, to_nearest(across.position<true>(i, y)), to_nearest(down.position<true>(i, y))));
    }
    for (int start = 0; start < width; start += kRunPixels) {
      Ints runs[3][kRun];
      PP_UNROLL(4)
      for (int v = 0; v < kRun; ++v) {
        const int32_t* const own = offsets + start + v * kFloats;
        const Ints pixels = Ints(low_halves(pick(load_pairs(tile.pixels, own), repeat_lane(kFirsts)),
                                            pick(load_pairs(tile.pixels, own + 2), repeat_lane(kFirsts))));
        runs[0][v] = pixels & 255, runs[1][v] = pixels >> 8 & 255, runs[2][v] = pixels >> 16;
      }
      for (int c = 0; c < 3; ++c) store_saturated(out.plane(c).row(y) + tile.rect.left + start, runs[c]);
    }
  }
}

// Adds, for each channel, the weighted pixels at `offsets` and their right neighbours.
PP_INLINE void add_neighbours(Ints* sums, const uint32_t* pixels, const int32_t* offsets, Ints weights) {
  static constexpr uint8_t kByChannel[] = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
  const Bytes first = pick(load_pairs(pixels, offsets), repeat_lane(kByChannel));
  const Bytes second = pick(load_pairs(pixels, offsets + 2), repeat_lane(kByChannel));
  const Words red_green = Words(low_halves(first, second));
  sums[0] += dot_halves(Ints(red_green & 255), weights);
  sums[1] += dot_halves(Ints(red_green >> 8), weights);
  sums[2] += dot_halves(Ints(high_halves(first, second)), weights);
}

template <bool kHasBorder>
PP_INLINE void bilinear_rows(const Tile tile, const WarpRow& first_row, const float* fill, bool fades,
                             const Image out) {
  const TileAxis across(tile, first_row, first_row.x, tile.source_width);
  const TileAxis down(tile, first_row, first_row.y, tile.source_height);
  const int width = (tile.rect.width + kRunPixels - 1) / kRunPixels * kRunPixels;
  const Floats fills[] = {all(fill[0]), all(fill[1]), all(fill[2])};
  alignas(kBytes) int32_t offsets[kTileSide], uppers[kTileSide], lowers[kTileSide];
  alignas(kBytes) float insides[kTileSide];
  for (int row = tile.rect.top; row < tile.rect.bottom(); ++row) {
    for (int i = 0; i < width; i += kFloats) {
      const Floats x = across.position<kHasBorder>(i, row), y = down.position<kHasBorder>(i, row);
      const Ints left = across.first<kHasBorder>(x), top = down.first<kHasBorder>(y);
      const Floats right = x - to_floats(left), below = y - to_floats(top);
      store(offsets + i, offsets_in(tile, left, top));
      store(uppers + i, split_weight(to_floats(to_nearest((1 - below) * kWarpUnit)), right));
      store(lowers + i, split_weight(to_floats(to_nearest(below * kWarpUnit)), right));
      if (kHasBorder) store(insides + i, fades ? coverage(x, across.side) * coverage(y, down.side) : all(1));
    }
    for (int start = 0; start < width; start += kRunPixels) {
      Ints runs[3][kRun];
      PP_UNROLL(4)
      for (int v = 0; v < kRun; ++v) {
        const int i = start + v * kFloats;
        Ints sums[3] = {};
        add_neighbours(sums, tile.pixels, offsets + i, load<Ints>(uppers + i));
        add_neighbours(sums, tile.pixels + tile.stride, offsets + i, load<Ints>(lowers + i));
        const Floats inside = kHasBorder ? load<Floats>(insides + i) : all(1);
        for (int c = 0; c < 3; ++c) runs[c][v] = blended_level(sums[c], inside, fills[c]);
      }
      for (int c = 0; c < 3; ++c) store_saturated(out.plane(c).row(row) + tile.rect.left + start, runs[c]);
    }
  }
}

void bilinear_tile(const Tile& tile, const WarpRow& first_row, const float* fill, bool fades, const Image& out) {
  if (tile.has_border) return bilinear_rows<true>(tile, first_row, fill, fades, out);
  bilinear_rows<false>(tile, first_row, fill, fades, out);
}

constexpr AffineKernels kAffine = {kFloats, kWindow, upright_row, interleave, nearest_tile, bilinear_tile};
