// For AVX2 and later: the pixels at offsets 0, 1, 4 and 5, each with the one after it.

PP_INLINE __m256i four_pairs(const uint32_t* pixels, const int32_t* offsets) {
  __m256i pairs[4];
  for (int i = 0; i < 4; ++i) pairs[i] = _mm256_set1_epi64x(load<int64_t>(pixels + offsets[i / 2 * 4 + i % 2]));
  return _mm256_blend_epi32(_mm256_blend_epi32(pairs[0], pairs[1], 0x0c), _mm256_blend_epi32(pairs[2], pairs[3], 0xc0),
                            0xf0);
}
