// The body of pixels/resize_rows.h, for any size of vector. Outputs are made in groups that fill a vector of shorts.
// Each kWindowOutputs of them pick all their inputs from one load of kWindowBytes, a window.
// A count of 0 in a template stands for one known only at run time.

constexpr int kGroup = kBytes / 2;
constexpr int kWindows = kGroup / kWindowOutputs;
constexpr int kMaxTaps = 16;       // along either axis
constexpr int kStep = 2 * kGroup;  // picks or weights for two taps of a group

// The taps across, laid out for vectors, and the latest rows that they gave.
struct Rows {
  int groups;
  int steps;
  int* offsets;     // [groups][kWindows]
  int16_t* tables;  // [groups][1 + steps][kStep]: the picks of the first step, and the weights of each
  int16_t* ring;    // [ring_rows][groups][planes][kGroup], in the order in which packing leaves them
  int ring_rows;    // a power of two
  std::ptrdiff_t stride;

  PP_INLINE int16_t* row(int y) const { return ring + (y & (ring_rows - 1)) * stride; }
};

bool lay_out(const Taps& taps, int planes, int taps_down, Workspace& workspace, Rows& rows) {
  const int width = taps.width, last = taps.outputs - 1;
  rows.groups = last / kGroup + 1;
  rows.steps = (width + 1) / 2;
  for (rows.ring_rows = 1; rows.ring_rows < taps_down;) rows.ring_rows *= 2;
  rows.stride = static_cast<std::ptrdiff_t>(rows.groups) * kGroup * planes;
  const size_t table_size = static_cast<size_t>(rows.groups) * (1 + rows.steps) * kStep;
  const size_t ring_size = rows.ring_rows * rows.stride;
  rows.tables = workspace.temporary<int16_t>(table_size + ring_size + size_t{2} * kWindows * rows.groups);
  rows.ring = rows.tables + table_size;
  rows.offsets = reinterpret_cast<int*>(rows.ring + ring_size);
  for (int window = 0; window < rows.groups * kWindows; ++window) {
    // `first` only rises or only falls, so a window's ends bound it.
    const int start = window * kWindowOutputs;
    const int left = taps.first[lesser(start, last)], right = taps.first[lesser(start + kWindowOutputs - 1, last)];
    const int offset = rows.offsets[window] = lesser(left, right);
    if (greater(left, right) - offset + width > kWindowBytes) return false;
    int16_t* const table = rows.tables + static_cast<size_t>(window / kWindows) * (1 + rows.steps) * kStep;
    for (int i = start; i < start + kWindowOutputs; ++i) {
      const int16_t* const weights = &taps.weights[static_cast<size_t>(lesser(i, last)) * width];
      const int first = taps.first[lesser(i, last)] - offset;
      int16_t *even = table + slot_of(i % kGroup, 0), *odd = table + slot_of(i % kGroup, 1);
      *even = static_cast<int16_t>(INT16_MIN + first);  // its high byte picks a zero
      *odd = static_cast<int16_t>(INT16_MIN + first + 1);
      for (int k = 0; k < width; k += 2) {
        *(even += kStep) = weights[k];
        *(odd += kStep) = k + 1 < width ? weights[k + 1] : 0;
      }
    }
  }
  return true;
}

template <int kPlanes, int kTaps>
void resize_across(const Rows& shared, const Taps& taps, const Image& in, int y) {
  const Rows rows = shared;
  const int steps = kTaps ? (kTaps + 1) / 2 : rows.steps;
  const Ints bits = Ints{} + taps.precision, low = Ints{} + (taps.start_across() - taps.doubt);
  const Ints doubts = Ints{} + 2 * taps.doubt;
  const Shorts ceiling = Shorts{} + taps.ceiling();
  const uint8_t* from[kPlanes];
  for (int c = 0; c < kPlanes; ++c) from[c] = in.data[c] + y * in.stride;
  int16_t* to = rows.row(y);
  const int16_t* table = rows.tables;
  const int* const end = rows.offsets + rows.groups * kWindows;
  for (const int* group = rows.offsets; group != end; group += kWindows, table += (1 + steps) * kStep) {
    std::ptrdiff_t offsets[kWindows];
    for (int i = 0; i < kWindows; ++i) offsets[i] = group[i];
    Shorts picks[2] = {load<Shorts>(table), load<Shorts>(table + kGroup)};
    Windows windows[kPlanes];
    Ints sums[kPlanes][2];
#pragma GCC unroll 3
    for (int c = 0; c < kPlanes; ++c) windows[c] = load_windows(from[c], offsets), sums[c][0] = sums[c][1] = low;
    for (int step = 1; step <= steps; ++step, picks[0] += 2, picks[1] += 2) {
#pragma GCC unroll 3
      for (int c = 0; c < kPlanes; ++c)
        add_picked(sums[c], windows[c], picks, table + step * kStep, 2 * step != kTaps + 1);
    }
#pragma GCC unroll 3
    for (int c = 0; c < kPlanes; ++c, to += kGroup) {
      for (Ints& sum : sums[c]) sum = shifted_down(sum, bits) + shifted_down(sum + doubts, bits);
      store(to, lesser(pack_positive(sums[c][0], sums[c][1]), ceiling));
    }
  }
}

// As Kernels::convert.
template <bool kClamps>
PP_INLINE void write_floats(Ints levels, const Conversion& conversion, float* to) {
  if (kClamps) levels = lesser(greater(levels, Ints{}), Ints{} + 255);
  store_bypassing(to, (to_floats(levels) * conversion.scale - conversion.mean) / conversion.deviation);
}

// With kToFloats, the row goes to `lines`, and `out` is left as it is. Two or three taps must then not overshoot.
template <int kPlanes, int kTaps, bool kToFloats>
void resize_down(const Rows& rows, const Taps& taps, const Image& out, const FloatWriter::Lines& lines, int y,
                 int count) {
  if (kTaps) count = kTaps;
  const int steps = (count + 1) / 2, width = out.width;
  const int16_t* const weights = &taps.weights[static_cast<size_t>(y) * taps.width];
  const int16_t* from[kMaxTaps];
  Shorts pairs[kMaxTaps / 2];
  for (int k = 0; k < count; k += 2) {
    const bool is_pair = k + 1 < count;
    from[k] = rows.row(taps.first[y] + k);
    from[k + 1] = rows.row(taps.first[y] + k + is_pair);
    pairs[k / 2] = Shorts(Ints{} + (weights[k + is_pair] * is_pair * 65536 + static_cast<uint16_t>(weights[k])));
  }
  const Ints bits = Ints{} + (taps.precision + 1), half = Ints{} + taps.start_down();
  constexpr bool kClamps = kTaps != 2 && kTaps != 3;
  // A plane at a time, as writing around the cache is slower to three places in turns.
#pragma GCC unroll 1
  for (int c = 0; c < kPlanes; ++c) {
    uint8_t* const to = out.data[c] + y * out.stride;
    float* const floats = kToFloats ? lines.planes + c * lines.plane_step + y * lines.row_step : nullptr;
    const Conversion conversion = kToFloats ? lines.conversions[c] : Conversion{};
    for (std::ptrdiff_t x = 0, at = c * kGroup; x < width;) {
      // Floats fill whole cache lines, and a line may take two groups.
#pragma GCC unroll 2
      for (int part = 0; part < (kToFloats && kBytes == 16 ? 2 : 1); ++part, x += kGroup, at += kPlanes * kGroup) {
        Ints sums[2] = {half, half};
        for (int k = 0; k < 2 * steps; k += 2) {
          add_rows(sums, load<Shorts>(from[k] + at), load<Shorts>(from[k + 1] + at), pairs[k / 2], k + 1 != kTaps);
        }
        for (Ints& sum : sums) sum = shifted_down(sum, bits);
        if (kToFloats) {
          write_floats<kClamps>(sums[0], conversion, floats + x);
          if (kBytes < 64 || x + kFloats < width) write_floats<kClamps>(sums[1], conversion, floats + x + kFloats);
        } else {
          store_group(to + x, sums[0], sums[1]);
        }
      }
    }
  }
}

// The rows of a crop of a cached image are too short for the hardware to fetch ahead.
constexpr int kRowsAhead = 4;

template <int kPlanes>
PP_INLINE void prefetch(const Image& in, int y) {
  for (int x = 0; x < in.width + 63; x += 64) {
    for (int c = 0; c < kPlanes; ++c) __builtin_prefetch(in.data[c] + y * in.stride + x);
  }
}

template <int kPlanes, bool kToFloats>
void resize_planes(const Rows& rows, const Image& in, const Image& out, const Workspace& workspace,
                   const FloatWriter::Lines& lines, FloatWriter* writer) {
  const Taps& down = workspace.down;
  constexpr int kThree = PP_NEON ? 3 : 4;  // x86 takes taps in pairs
  const auto across = rows.steps == 1               ? resize_across<kPlanes, 2>
                      : workspace.across.width == 3 ? resize_across<kPlanes, kThree>
                      : rows.steps == 2             ? resize_across<kPlanes, 4>
                      : rows.steps == 3             ? resize_across<kPlanes, 6>
                                                    : resize_across<kPlanes, 0>;
  const bool in_range = !kToFloats || !down.overshoots;
  for (int y = 0, next = 0; y < out.height; ++y) {
    const int first = down.first[y];
    for (next = greater(next, first); next < first + down.width; ++next) {
      prefetch<kPlanes>(in, lesser(next + kRowsAhead, in.height - 1));
      across(rows, workspace.across, in, next);
    }
    // Most rows of a slight reduction have a tap fewer than the widest.
    const int count = down.width - (down.width > 2 && down.weights[size_t{1} * (y + 1) * down.width - 1] == 0);
    (count == 2 && in_range   ? resize_down<kPlanes, 2, kToFloats>
     : count == 3 && in_range ? resize_down<kPlanes, 3, kToFloats>
     : count == 4             ? resize_down<kPlanes, 4, kToFloats>
                              : resize_down<kPlanes, 0, kToFloats>)(rows, down, out, lines, y, count);
    if (writer && !kToFloats) writer->write(out, static_cast<size_t>(y + 1) * out.width);
  }
}

bool resize_by_rows(const Image& in, const Image& out, Workspace& workspace, FloatWriter* writer) {
  if (greater(workspace.across.width, workspace.down.width) > kMaxTaps) return false;
  Rows rows;
  if (!lay_out(workspace.across, in.planes == 3 ? 3 : 1, workspace.down.width, workspace, rows)) return false;
  if (in.planes == 3) {
    const FloatWriter::Lines lines = writer ? writer->hand_over(out) : FloatWriter::Lines{};
    (lines.planes ? resize_planes<3, true> : resize_planes<3, false>)(rows, in, out, workspace, lines, writer);
    return true;
  }
  Image from = in, to = out;
  for (int c = 0; c < in.planes; ++c) {
    from.data[0] = in.data[c], to.data[0] = out.data[c];
    resize_planes<1, false>(rows, from, to, workspace, {}, in.planes == 1 ? writer : nullptr);
  }
  return true;
}
