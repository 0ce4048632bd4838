// Turns hues in integers, to the bytes that load_hsv and store_turned give in floats.
//
// A turn keeps a pixel's highest and lowest levels. The middle one rises or falls between them, by their range for each
// sixth of the circle, and when it reaches either, the channel before it sets out from there. The floats then give that
// level times 255.999 / 255, truncated. Here the same product is worked out to 16 bits below the point. The few pixels
// for which it lies so near a whole number that rounding errors could decide it are left to the floats.

// What is left of a turn once the channels are renamed: a step forwards, of at most a sixth.
struct HueStep {
  int from[3], to[3];
  uint16_t size;  // in 65,536ths of a sixth
  // In 65,536ths of a level, the product is within kLeastError + range * error / 128 of that of the floats. Their worst
  // roundings add up to 9 + range * 0.11, and those here to 6, besides that of `size`.
  uint16_t error;
  static constexpr uint16_t kLeastError = 16;

  PP_INLINE explicit HueStep(float turn) {
    const double thirds = std::nearbyint(3.0 * turn), sixths = 6.0 * turn - 2 * thirds;
    for (int c = 0; c < 3; ++c) {
      from[c] = sixths < 0 ? (3 - c) % 3 : c;
      to[c] = (from[c] + static_cast<int>(thirds) + 3) % 3;
    }
    const double exact = std::abs(sixths) * 65536;
    size = static_cast<uint16_t>(std::min(std::nearbyint(exact), 65535.0));
    error = static_cast<uint16_t>(std::ceil(128 * (std::abs(exact - size) + 0.12)));
  }

  // The whole levels that it moves, in the high bytes.
  PP_INLINE Words levels(Words range) const {
    return range * static_cast<uint16_t>(size >> 8) + (range * static_cast<uint16_t>(size & 255) >> 8);
  }

  // All ones where the product reaches the next level. `level` is in the high bytes.
  PP_INLINE Words carries(Words level, Words range, Words falls, Words& doubts) const {
    const Words part = range * size ^ falls, room = ~part;
    // 255.999 / 255 is 1 + (256 + 191 / 256) / 65,536.
    const Words gain = (level | part >> 8) + ((level >> 8) * 191 >> 8);
    const Words larger = greater(gain, room);
    doubts |= Words(larger - lesser(gain, room) <= (range * error >> 7) + kLeastError);
    return Words(larger == gain);
  }
};

// Apart from the loop, so that it takes none of its registers.
__attribute__((noinline)) void turn_in_floats(const uint8_t* const* rgb, float turn, uint8_t* const* out, size_t i) {
  store_turned(out, i, load_hsv(rgb, i), turn);
}

void turn_hue(const uint8_t* const* rgb, float turn, uint8_t* const* out, size_t count) {
  const HueStep step(turn);
  const uint8_t* const from[] = {rgb[step.from[0]], rgb[step.from[1]], rgb[step.from[2]]};
  uint8_t* const to[] = {out[step.to[0]], out[step.to[1]], out[step.to[2]]};
  for (size_t i = 0; i < count; i += kBytes) {
    const Bytes r = load<Bytes>(from[0] + i), g = load<Bytes>(from[1] + i), b = load<Bytes>(from[2] + i);
    const Bytes upper = greater(r, g), lower = lesser(r, g), top = greater(upper, b), bottom = lesser(lower, b);
    const Bytes middle = greater(lower, lesser(upper, b));
    const Bytes r_over_g = Bytes(r >= g), g_over_b = Bytes(g >= b), b_over_r = Bytes(b >= r);
    const Bytes fell = r_over_g ^ g_over_b ^ b_over_r;
    const Bytes outer[] = {b_over_r ^ r_over_g, r_over_g ^ g_over_b, g_over_b ^ b_over_r};  // not the middle channel

    // Even and odd pixels go their own ways where 16 bits are needed.
    const Words range = Words(top - bottom), even_range = range & 255, odd_range = range >> 8;
    const Bytes moved = Bytes(step.levels(even_range) >> 8 | (step.levels(odd_range) & 0xff00));
    const Bytes end = top ^ ((top ^ bottom) & fell), room = (end ^ fell) - (middle ^ fell);
    const Bytes arrives = Bytes(moved >= room), falls = fell ^ arrives;
    const Bytes rest = (end - middle) & arrives;
    const Words level = Words(middle + rest + rest + (moved ^ falls));
    Words doubts{};
    const Words even = step.carries(level << 8, even_range, Words(Shorts(Words(falls) << 8) >> 8), doubts);
    const Words odd = step.carries(level & 0xff00, odd_range, Words(Shorts(falls) >> 8), doubts);
    const Bytes turned = Bytes(level) - Bytes(even >> 8 | odd << 8);

    const Bytes handed_on = (end ^ turned) & arrives, own = middle ^ turned ^ handed_on;
    store(to[0] + i, r ^ (own & ~outer[0]) ^ (handed_on & ~outer[1]));
    store(to[1] + i, g ^ (own & ~outer[1]) ^ (handed_on & ~outer[2]));
    store(to[2] + i, b ^ (own & ~outer[2]) ^ (handed_on & ~outer[0]));
    if (__builtin_expect(!any_bit(doubts), true)) continue;
    uint32_t flags[kRun][kFloats / 4];
    store(flags, doubts);
    for (int v = 0; v < kRun; ++v) {
      uint32_t any = 0;
      for (uint32_t flag : flags[v]) any |= flag;
      if (any) turn_in_floats(rgb, turn, out, i + v * kFloats);
    }
  }
}
