// The two passes of a resize, on vectors. A count of 0 in a template stands for one known only at run time.

constexpr int kShorts = kBytes / 2;

// Does kShorts columns of a strip of rows, so that their masks and weights stay in registers.
template <int kOutputsPerLane, int kSteps>
void resize_columns(const Taps& taps, const LaneTaps& lanes, int x, ConstPlane in, PlaneOf<int16_t> out) {
  constexpr int kVectors = 8 / kOutputsPerLane, kTapsPerStep = 8 / kOutputsPerLane;
  const size_t lane = x / kOutputsPerLane, step_pitch = static_cast<size_t>(lanes.lanes) * 8;
  const int steps = kSteps ? kSteps : lanes.steps;
  const int16_t* weights = &lanes.weights[lane * 8];
  std::ptrdiff_t offsets[kVectors * kLanes];
  for (int i = 0; i < kVectors * kLanes; ++i) offsets[i] = lanes.offsets[lane + i];
  Bytes masks[kVectors];
  Shorts held[kVectors][kSteps ? kSteps : 1];
  for (int v = 0; v < kVectors; ++v) {
    masks[v] = load<Bytes>(&lanes.masks[lane * 16 + v * kBytes]);
    for (int s = 0; s < kSteps; ++s) held[v][s] = load<Shorts>(weights + s * step_pitch + v * kShorts);
  }
  const Ints bits = Ints{} + taps.precision, half = Ints{} + (1 << (taps.precision - 1));
  const Ints low = half - taps.doubt, high = half + taps.doubt;

  const uint8_t* from = in.data;
  int16_t* to = out.data + x;
  for (int y = 0; y < in.height; ++y, from += in.stride, to += out.stride) {
    Ints sums[kVectors] = {};
    for (int s = 0; s < steps; ++s) {
      for (int v = 0; v < kVectors; ++v) {
        const Shorts levels = Shorts(pick(load_lanes(from + s * kTapsPerStep, offsets + v * kLanes), masks[v]));
        sums[v] += dot_pairs(levels, kSteps ? held[v][s] : load<Shorts>(weights + s * step_pitch + v * kShorts));
      }
    }
    if constexpr (kOutputsPerLane == 1) {
      sums[0] = sum_lanes(sums[0], sums[1], sums[2], sums[3]);
      sums[1] = sum_lanes(sums[4], sums[5], sums[6], sums[7]);
    }
    for (int v = 0; v < 2; ++v) sums[v] = shifted_down(sums[v] + low, bits) + shifted_down(sums[v] + high, bits);
    store(to, lesser(narrow_positive(sums[0], sums[1]), Shorts{} + 510));
  }
}

void resize_across(const Taps& taps, const LaneTaps& lanes, ConstPlane in, PlaneOf<int16_t> out) {
  const auto columns = lanes.outputs_per_lane == 1 ? resize_columns<1, 0>
                       : lanes.steps == 1          ? resize_columns<4, 1>
                       : lanes.steps == 2          ? resize_columns<4, 2>
                       : lanes.steps == 3          ? resize_columns<4, 3>
                                                   : resize_columns<4, 0>;
  constexpr int kStrip = 32;
  for (int y = 0; y < in.height; y += kStrip) {
    const ConstPlane strip = in.crop({0, y, in.width, std::min(kStrip, in.height - y)});
    for (int x = 0; x < taps.outputs; x += kShorts) columns(taps, lanes, x, strip, {out.row(y), out.stride, 0, 0});
  }
}

template <int kTaps>
PP_INLINE void resize_row(const int16_t* from, std::ptrdiff_t stride, const int16_t* __restrict weights, int taps,
                          int precision, uint8_t* __restrict to, int width) {
  if (kTaps) taps = kTaps;
  const Ints bits = Ints{} + (precision + 1), half = Ints{} + (1 << precision);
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
        resize_row<2>(from, in.stride, weights, count, taps.precision, out.row(y), out.width);
        break;
      case 3:
        resize_row<3>(from, in.stride, weights, count, taps.precision, out.row(y), out.width);
        break;
      case 4:
        resize_row<4>(from, in.stride, weights, count, taps.precision, out.row(y), out.width);
        break;
      default:
        resize_row<0>(from, in.stride, weights, count, taps.precision, out.row(y), out.width);
    }
  }
}
