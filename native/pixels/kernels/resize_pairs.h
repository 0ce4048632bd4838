// What resize_rows.h needs, for x86's instructions that multiply and add pairs.

// The inputs of each half of a group.
struct Windows {
  Bytes halves[2];
};

PP_INLINE Windows load_windows(const uint8_t* row, const std::ptrdiff_t* offsets) {
  return {{load_window(row, offsets), load_window(row, offsets + kFloats / kWindowOutputs)}};
}

// Where an output's first or second tap lies in two vectors of picks or of weights.
constexpr int slot_of(int output, int tap) { return 2 * output + tap; }

// Adds two taps, or one, to the sums of each half of a group.
PP_INLINE void add_picked(Ints* sums, const Windows& windows, const Shorts* picks, const int16_t* weights, bool) {
  for (int half = 0; half < 2; ++half) {
    const Shorts levels = Shorts(pick(windows.halves[half], Bytes(picks[half])));
    sums[half] = add_dot_pairs(sums[half], levels, load<Shorts>(weights + half * kBytes / 2));
  }
}

// Adds two rows, or one, that pack_positive has made. `weights` has theirs in turns.
PP_INLINE void add_rows(Ints* sums, Shorts upper, Shorts lower, Shorts weights, bool) {
  sums[0] = add_dot_pairs(sums[0], zip_low(upper, lower), weights);
  sums[1] = add_dot_pairs(sums[1], zip_high(upper, lower), weights);
}
