// YCbCr and CMYK to RGB. The vector forms stay within 16 bits; the tests compare them with the plain form on every
// input.
#include <algorithm>

#include "codecs/jpeg/kernels.h"
#include "common/simd128.h"

namespace pixelpipe::jpeg {
namespace {

constexpr int kOne = 1 << 16;

// The factors of doubled chroma, over 2^15. They lose their last two bits, which changes no result.
[[maybe_unused]] constexpr int16_t kRed = kRedFromCr / 4, kBlue = (kBlueFromCb + 2) / 4;

}  // namespace

void colour_plain(const uint8_t* const in[3], uint8_t* const out[3], int count) {
  for (int x = 0; x < count; ++x) {
    const int y = in[0][x] * kOne + kOne / 2, cb = in[1][x] - 128, cr = in[2][x] - 128;
    out[0][x] = std::clamp((y + kRedFromCr * cr) >> 16, 0, 255);
    out[1][x] = std::clamp((y + kGreenFromCb * cb + kGreenFromCr * cr) >> 16, 0, 255);
    out[2][x] = std::clamp((y + kBlueFromCb * cb) >> 16, 0, 255);
  }
}

void remove_inks(uint8_t* __restrict ink, bool is_inverted, const uint8_t* __restrict white, int count) {
  const uint8_t flip = is_inverted ? 255 : 0;
  for (int x = 0; x < count; ++x) {
    const uint16_t product = (ink[x] ^ flip) * white[x] + 128;
    ink[x] = white[x] - (static_cast<uint16_t>(product + (product >> 8)) >> 8);
  }
}

#if PP_VECTOR
PP_TARGET_VECTOR void colour_vector(const uint8_t* const in[3], uint8_t* const out[3], int count) {
  if (count < 16) return colour_plain(in, out, count);
  const uint8_t* const from[3] = {in[0], in[1], in[2]};
  uint8_t* const to[3] = {out[0], out[1], out[2]};
  for (ptrdiff_t next = 0; next < count; next += 16) {
    const ptrdiff_t x = std::min<ptrdiff_t>(next, count - 16);
    const U8x16 luma = load<U8x16>(from[0] + x), blue = load<U8x16>(from[1] + x) ^ 128,
                red = load<U8x16>(from[2] + x) ^ 128;
    I16x8 rgb[3][2];
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half) {
      const I16x8 y = widened(luma, half), cb = doubled(blue, half), cr = doubled(red, half);
      rgb[0][half] = y + scaled(cr, kRed);
      rgb[1][half] = y + weighted(cb, kGreenFromCb / 2, cr, kGreenFromCr / 2);
      rgb[2][half] = y + scaled(cb, kBlue);
    }
    for (int c = 0; c < 3; ++c) store(to[c] + x, pack_bytes(rgb[c][0], rgb[c][1]));
  }
}
#endif

#if PP_X86
PP_TARGET_AVX2 void colour_avx2(const uint8_t* const in[3], uint8_t* const out[3], int count) {
  if (count < 32) return colour_vector(in, out, count);
  const uint8_t* const from[3] = {in[0], in[1], in[2]};
  uint8_t* const to[3] = {out[0], out[1], out[2]};
  const __m256i red = _mm256_set1_epi16(kRed), blue = _mm256_set1_epi16(kBlue);
  // Green's factors are split at the ninth bit.
  const __m256i green_high = byte_pairs(-kGreenFromCb / 512, -kGreenFromCr / 512);
  const __m256i green_low = byte_pairs(-kGreenFromCb % 512, -kGreenFromCr % 512);
  const __m256i centre = _mm256_set1_epi8(-128), zero = {};
  for (int next = 0; next < count; next += 32) {
    const int x = std::min(next, count - 32);
    const __m256i luma = load256(from[0] + x), cb = load256(from[1] + x) ^ centre, cr = load256(from[2] + x) ^ centre;
    __m256i rgb[3][2];
    for (int half = 0; half < 2; ++half) {
      const __m256i y = half ? _mm256_unpackhi_epi8(luma, zero) : _mm256_unpacklo_epi8(luma, zero);
      const __m256i chroma = half ? _mm256_unpackhi_epi8(cb, cr) : _mm256_unpacklo_epi8(cb, cr);
      const __m256i green = _mm256_add_epi16(_mm256_maddubs_epi16(green_high, chroma),
                                             _mm256_srai_epi16(_mm256_maddubs_epi16(green_low, chroma), 9));
      rgb[0][half] = _mm256_add_epi16(y, _mm256_mulhrs_epi16(_mm256_maddubs_epi16(byte_pairs(0, 2), chroma), red));
      rgb[1][half] = _mm256_sub_epi16(y, _mm256_mulhrs_epi16(green, _mm256_set1_epi16(256)));
      rgb[2][half] = _mm256_add_epi16(y, _mm256_mulhrs_epi16(_mm256_maddubs_epi16(byte_pairs(2, 0), chroma), blue));
    }
    for (int c = 0; c < 3; ++c) store256(to[c] + x, _mm256_packus_epi16(rgb[c][0], rgb[c][1]));
  }
}

PP_TARGET_AVX512 void colour_avx512(const uint8_t* const in[3], uint8_t* const out[3], int count) {
  if (count < 64) return colour_avx2(in, out, count);
  const uint8_t* const from[3] = {in[0], in[1], in[2]};
  uint8_t* const to[3] = {out[0], out[1], out[2]};
  const __m512i red = _mm512_set1_epi16(kRed), blue = _mm512_set1_epi16(kBlue);
  const __m512i green_high = _mm512_set1_epi16(-kGreenFromCb / 512 | -kGreenFromCr / 512 << 8);
  const __m512i green_low = _mm512_set1_epi16(static_cast<int16_t>(-kGreenFromCb % 512 | -kGreenFromCr % 512 << 8));
  const __m512i twice_cb = _mm512_set1_epi16(2), twice_cr = _mm512_set1_epi16(2 << 8);
  const __m512i centre = _mm512_set1_epi8(-128), zero = {};
  for (int next = 0; next < count; next += 64) {
    const int x = std::min(next, count - 64);
    const __m512i luma = load512(from[0] + x), cb = load512(from[1] + x) ^ centre, cr = load512(from[2] + x) ^ centre;
    __m512i rgb[3][2];
    for (int half = 0; half < 2; ++half) {
      const __m512i y = half ? _mm512_unpackhi_epi8(luma, zero) : _mm512_unpacklo_epi8(luma, zero);
      const __m512i chroma = half ? _mm512_unpackhi_epi8(cb, cr) : _mm512_unpacklo_epi8(cb, cr);
      const __m512i green = _mm512_add_epi16(_mm512_maddubs_epi16(green_high, chroma),
                                             _mm512_srai_epi16(_mm512_maddubs_epi16(green_low, chroma), 9));
      rgb[0][half] = _mm512_add_epi16(y, _mm512_mulhrs_epi16(_mm512_maddubs_epi16(twice_cr, chroma), red));
      rgb[1][half] = _mm512_sub_epi16(y, _mm512_mulhrs_epi16(green, _mm512_set1_epi16(256)));
      rgb[2][half] = _mm512_add_epi16(y, _mm512_mulhrs_epi16(_mm512_maddubs_epi16(twice_cb, chroma), blue));
    }
    for (int c = 0; c < 3; ++c) store512(to[c] + x, _mm512_packus_epi16(rgb[c][0], rgb[c][1]));
  }
}
#endif

}  // namespace pixelpipe::jpeg
