// Kernels that move bytes, on vectors.

PP_INLINE uint8_t* fill_run(uint8_t* to, std::ptrdiff_t count, Bytes value) {
  for (std::ptrdiff_t i = 0; i < count; i += kBytes) store(to + i, value);
  return to + count;
}

// It writes from front to back, so whatever a store spills is overwritten by the next.
template <bool kMirror>
void place_rows(ConstPlane in, Plane out, int left, int top, uint8_t fill) {
  const Bytes filler = Bytes{} + fill;
  uint8_t* to = fill_run(out.data, top * out.stride + left, filler);
  const uint8_t* from = in.data + (kMirror ? in.width - kBytes : 0);
  const std::ptrdiff_t width = in.width, gap = out.width - in.width;
  if (width <= kBytes && gap <= kBytes) {  // the rows of small images are not worth a loop each
    for (int y = 0; y < in.height; ++y, from += in.stride, to += out.width) {
      store(to, kMirror ? reversed(load<Bytes>(from)) : load<Bytes>(from));
      if (gap) store(to + width, filler);
    }
  } else {
    for (int y = 0; y < in.height; ++y, from += in.stride, to += out.width) {
      for (std::ptrdiff_t x = 0; x < width; x += kBytes) {
        store(to + x, kMirror ? reversed(load<Bytes>(from - x)) : load<Bytes>(from + x));
      }
      if (y + 1 < in.height) fill_run(to + width, gap, filler);
    }
  }
  to -= in.height ? gap : 0;
  fill_run(to, out.row(out.height) - to, filler);
}

void place(ConstPlane in, bool mirror, Plane out, int left, int top, uint8_t fill) {
  (mirror ? place_rows<true> : place_rows<false>)(in, out, left, top, fill);
}

// Four perfect shuffles of 16 rows transpose each lane.
void transpose(ConstPlane in, Plane out) {
  constexpr int kTile = 64;  // a cache line of each row, in and out
  for (int left = 0; left < in.width; left += kTile) {
    for (int y = 0; y < in.height; y += 16) {
      for (int x = left; x < std::min(left + kTile, in.width); x += kBytes) {
        Bytes rows[16], zipped[16];
        for (int i = 0; i < 16; ++i) rows[i] = load<Bytes>(in.row(std::min(y + i, in.height - 1)) + x);
        for (int round = 0; round < 4; ++round) {
          for (int i = 0; i < 8; ++i) {
            zipped[2 * i] = zip_low(rows[i], rows[i + 8]);
            zipped[2 * i + 1] = zip_high(rows[i], rows[i + 8]);
          }
          for (int i = 0; i < 16; ++i) rows[i] = zipped[i];
        }
        for (int i = 0; i < std::min(kBytes, in.width - x); ++i) {
          std::memcpy(out.row(x + i) + y, reinterpret_cast<const uint8_t*>(&rows[i % 16]) + i / 16 * 16, 16);
        }
      }
    }
  }
}

void look_up(const uint8_t* in, const uint8_t* table, uint8_t* out, size_t count) {
  for (size_t i = 0; i < count; i += 2 * kBytes) {
    Bytes a = load<Bytes>(in + i), b = load<Bytes>(in + i + kBytes), found_a{}, found_b{};
#pragma GCC unroll 4
    for (int part = 0; part < 256; part += 16, a -= 16, b -= 16) {
      found_a |= pick_or_zero(repeat_lane(table + part), a);
      found_b |= pick_or_zero(repeat_lane(table + part), b);
    }
    store(out + i, found_a);
    store(out + i + kBytes, found_b);
  }
}

void follow_ramp(const uint8_t* in, const Ramp& ramp, uint8_t* out, size_t count) {
  typedef int8_t Signed __attribute__((vector_size(kBytes)));  // which x86 compares in one instruction
  const Bytes steps = repeat_lane(ramp.steps), ranks = repeat_lane(ramp.ranks), starts = repeat_lane(ramp.starts);
  const Bytes last_ranks = repeat_lane(ramp.last_ranks), least = repeat_lane(ramp.least), most = repeat_lane(ramp.most);
#pragma GCC unroll 2
  for (size_t i = 0; i < count; i += kBytes) {
    const Bytes levels = load<Bytes>(in + i), low = levels & 15, high = Bytes(Words(levels) >> 4) & 15;
    const Bytes step = pick(steps, low) - Bytes(Signed(pick(ranks, low)) > Signed(pick(last_ranks, high)));
    store(out + i, lesser(greater(step, pick(least, high)), pick(most, high)) + pick(starts, high));
  }
}
