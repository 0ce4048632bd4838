// What the general warps share with the affine ones.

constexpr int32_t kCounting[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
// The weights of four neighbours add up to this.
constexpr float kWarpUnit = 1 << 14;

// Past 2^24 a float cannot hold every side, so the limit is applied again to the integer.
PP_INLINE Ints index_up_to(Floats whole, int last) { return lesser(to_ints(whole), Ints{} + last); }

// How much of a blend of two neighbours comes from inside the image.
PP_INLINE Floats coverage(Floats position, int side) {
  return lesser(lesser(position + 1, static_cast<float>(side) - position), all(1));
}
