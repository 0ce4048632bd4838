// The two passes of a resize, on vectors. A count of 0 in a template stands for one known only at run time.

constexpr int kShorts = kBytes / 2;

PP_INLINE Ints dot_halves(Ints a, Ints b) { return dot_pairs(Shorts(a), Shorts(b)); }

// Writes the doubled levels of kShorts sums.
class Rounder {
 public:
  PP_INLINE explicit Rounder(const Taps& taps)
      : bits_(Ints{} + taps.precision),
        low_(Ints{} + (taps.start_across() - taps.doubt)),
        high_(low_ + 2 * taps.doubt),
        ceiling_(Shorts{} + taps.ceiling()) {}

  PP_INLINE void write(int16_t* to, Ints a, Ints b) const {
    store(to, lesser(narrow_positive(doubled(a), doubled(b)), ceiling_));
  }

 private:
  PP_INLINE Ints doubled(Ints sum) const { return shifted_down(sum + low_, bits_) + shifted_down(sum + high_, bits_); }

  Ints bits_, low_, high_;
  Shorts ceiling_;
};

// Does kShorts columns of a strip of rows, so that their masks and weights stay in registers.
template <bool kShared, int kSteps>
void resize_columns(const Taps& taps, const LaneTaps& lanes, int x, ConstPlane in, PlaneOf<int16_t> out) {
  const size_t lane = x / 4, step_pitch = static_cast<size_t>(lanes.lanes) * 8;
  const int steps = kSteps ? kSteps : lanes.steps;
  const int16_t* weights = &lanes.weights[lane * 8];
  std::ptrdiff_t offsets[2 * kLanes];
  for (int i = 0; i < 2 * kLanes; ++i) offsets[i] = lanes.offsets[lane + i];
  Bytes masks[2];
  Shorts held[2][kSteps ? kSteps : 1];
  for (int v = 0; v < 2; ++v) {
    masks[v] = load<Bytes>(&lanes.masks[lane * 16 + v * kBytes]);
    for (int s = 0; s < kSteps; ++s) held[v][s] = load<Shorts>(weights + s * step_pitch + v * kShorts);
  }
  const Rounder rounder(taps);
  const uint8_t* from = in.data;
  int16_t* to = out.data + x;
  for (int y = 0; y < in.height; ++y, from += in.stride, to += out.stride) {
    Ints sums[2] = {};
    for (int s = 0; s < steps; ++s) {
      for (int v = 0; v < 2; ++v) {
        const Bytes levels = kShared ? pick(repeat_lane(from + offsets[v * kLanes]), masks[v] + uint8_t(2 * s))
                                     : pick(load_lanes(from + 2 * s, offsets + v * kLanes), masks[v]);
        sums[v] +=
            dot_pairs(Shorts(levels), kSteps ? held[v][s] : load<Shorts>(weights + s * step_pitch + v * kShorts));
      }
    }
    rounder.write(to, sums[0], sums[1]);
  }
}

// The same, for outputs so far apart that each has a lane to itself.
void resize_far_columns(const Taps& taps, const LaneTaps& lanes, int x, ConstPlane in, PlaneOf<int16_t> out) {
  const size_t step_pitch = static_cast<size_t>(lanes.lanes) * 8;
  const int steps = lanes.steps;
  std::ptrdiff_t offsets[kShorts];
  std::copy_n(&lanes.offsets[x], kShorts, offsets);
  const Rounder rounder(taps);
  for (int y = 0; y < in.height; ++y) {
    Ints totals[2];
    for (int half = 0; half < 2; ++half) {
      const uint8_t* from = in.row(y);
      const int16_t* weights = &lanes.weights[static_cast<size_t>(x + half * kFloats) * 8];
      const std::ptrdiff_t* starts = offsets + half * kFloats;
      Ints sums[4] = {};
      for (int s = 0; s < steps; ++s, from += 8, weights += step_pitch) {
#pragma GCC unroll 4
        for (int v = 0; v < 4; ++v) {
          const Shorts levels = Shorts(zip_low(load_lanes(from, starts + v * kLanes), Bytes{}));
          sums[v] += dot_pairs(levels, load<Shorts>(weights + v * kShorts));
        }
      }
      totals[half] = sum_lanes(sums[0], sums[1], sums[2], sums[3]);
    }
    rounder.write(out.row(y) + x, totals[0], totals[1]);
  }
}

template <bool kShared>
auto resize_columns_for(int steps) {
  return steps == 1   ? resize_columns<kShared, 1>
         : steps == 2 ? resize_columns<kShared, 2>
         : steps == 3 ? resize_columns<kShared, 3>
                      : resize_columns<kShared, 0>;
}

void resize_across(const Taps& taps, const LaneTaps& lanes, ConstPlane in, PlaneOf<int16_t> out) {
  const auto columns = lanes.outputs_per_lane == 1 ? resize_far_columns
                       : lanes.shared              ? resize_columns_for<true>(lanes.steps)
                                                   : resize_columns_for<false>(lanes.steps);
  constexpr int kStrip = 32;
  for (int y = 0; y < in.height; y += kStrip) {
    const ConstPlane strip = in.crop({0, y, in.width, std::min(kStrip, in.height - y)});
    for (int x = 0; x < taps.outputs; x += kShorts) columns(taps, lanes, x, strip, {out.row(y), out.stride, 0, 0});
  }
}

template <int kTaps>
PP_INLINE void resize_row(const int16_t* from, std::ptrdiff_t stride, const int16_t* __restrict weights, int taps,
                          const Taps& all, uint8_t* __restrict to, int width) {
  if (kTaps) taps = kTaps;
  const Ints bits = Ints{} + (all.precision + 1), half = Ints{} + all.start_down();
  for (int x = 0; x < width; x += kBytes) {
    Ints sums[4] = {half, half, half, half};
    for (int k = 0; k < taps; k += 2) {
      const bool pair = k + 1 < taps;
      const int16_t *a = from + k * stride + x, *b = pair ? a + stride : a;
      const int16_t weight_a = weights[k], weight_b = pair ? weights[k + 1] : int16_t{0};
      add_weighted(sums, load<Shorts>(a), load<Shorts>(b), weight_a, weight_b);
      add_weighted(sums + 2, load<Shorts>(a + kShorts), load<Shorts>(b + kShorts), weight_a, weight_b);
    }
    for (Ints& sum : sums) sum = shifted_down(sum, bits);
    store(to + x, narrow(narrow_halves(sums[0], sums[1]), narrow_halves(sums[2], sums[3])));
  }
}

void resize_down(const Taps& taps, PlaneOf<int16_t> in, Plane out) {
  for (int y = 0; y < taps.outputs; ++y) {
    const int16_t* weights = &taps.weights[static_cast<size_t>(y) * taps.width];
    int count = taps.width;
    while (count > 2 && weights[count - 1] == 0) --count;
    const int16_t* from = in.row(taps.first[y]);
    switch (count) {
      case 2:
        resize_row<2>(from, in.stride, weights, count, taps, out.row(y), out.width);
        break;
      case 3:
        resize_row<3>(from, in.stride, weights, count, taps, out.row(y), out.width);
        break;
      case 4:
        resize_row<4>(from, in.stride, weights, count, taps, out.row(y), out.width);
        break;
      default:
        resize_row<0>(from, in.stride, weights, count, taps, out.row(y), out.width);
    }
  }
}

PP_INLINE Shorts load_widened(const uint8_t* from) {
  typedef uint8_t Half __attribute__((vector_size(kShorts)));
  return __builtin_convertvector(load<Half>(from), Shorts);
}

// A weight is too long for one 16-bit multiplication, so its high and low parts have a sum each.
void weigh_rows(ConstPlane in, const int32_t* weights, uint8_t* out) {
  constexpr int kLowBits = 11, kLow = (1 << kLowBits) - 1;
  const Ints half = Ints{} + (1 << 21);
  for (int x = 0; x < in.width; x += kBytes) {
    Ints high[4] = {}, low[4] = {half, half, half, half};
    for (int k = 0; k < in.height; k += 2) {
      const uint8_t *upper = in.row(k) + x, *lower = in.row(std::min(k + 1, in.height - 1)) + x;
      for (int v = 0; v < 2; ++v) {
        const Shorts a = load_widened(upper + v * kShorts), b = load_widened(lower + v * kShorts);
        add_weighted(high + 2 * v, a, b, weights[k] >> kLowBits, weights[k + 1] >> kLowBits);
        add_weighted(low + 2 * v, a, b, weights[k] & kLow, weights[k + 1] & kLow);
      }
    }
    for (int v = 0; v < 4; ++v) low[v] = (high[v] * (1 << kLowBits) + low[v]) >> 22;
    store(out + x, narrow(narrow_halves(low[0], low[1]), narrow_halves(low[2], low[3])));
  }
}
