// YCbCr and CMYK to RGB. The vector forms stay within 16 bits; the tests compare them with the plain form on every
// input.
#include <algorithm>

#include "codecs/jpeg/kernels.h"
#include "common/simd.h"

namespace pixelpipe::jpeg {
namespace {

constexpr int kOne = 1 << 16;

constexpr int16_t high_byte(int factor) { return (factor + 128) >> 8; }
constexpr int16_t low_byte(int factor) { return factor - high_byte(factor) * 256; }

// (a * kA + b * kB) / 65536, rounded, with each factor split into two bytes.
template <int kA, int kB = 0>
PP_INLINE I16x8 scale(I16x8 a, I16x8 b = I16x8{}) {
  return (a * high_byte(kA) + b * high_byte(kB) + ((a * low_byte(kA) + b * low_byte(kB)) >> 8) + 128) >> 8;
}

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

void colour_vector(const uint8_t* const in[3], uint8_t* const out[3], int count) {
  if (count < 16) return colour_plain(in, out, count);
  const uint8_t* const from[3] = {in[0], in[1], in[2]};
  uint8_t* const to[3] = {out[0], out[1], out[2]};
  for (int next = 0; next < count; next += 16) {
    const int x = std::min(next, count - 16);
    U16x8 rgb[3] = {};
    // The even pixels, then the odd ones.
#pragma GCC unroll 2
    for (int shift = 0; shift <= 8; shift += 8) {
      const auto read = [&](int c) { return I16x8(load<U16x8>(from[c] + x) >> shift & 255); };
      const I16x8 y = read(0), cb = read(1) - 128, cr = read(2) - 128;
      rgb[0] |= U16x8(clamp_to_byte(y + cr + scale<kRedFromCr - kOne>(cr))) << shift;
      rgb[1] |= U16x8(clamp_to_byte(y - cr + scale<kGreenFromCb, kGreenFromCr + kOne>(cb, cr))) << shift;
      rgb[2] |= U16x8(clamp_to_byte(y + cb + cb + scale<kBlueFromCb - 2 * kOne>(cb))) << shift;
    }
    for (int c = 0; c < 3; ++c) store(to[c] + x, rgb[c]);
  }
}

#if PP_X86
PP_TARGET_AVX2 void colour_avx2(const uint8_t* const in[3], uint8_t* const out[3], int count) {
  if (count < 32) return colour_vector(in, out, count);
  const uint8_t* const from[3] = {in[0], in[1], in[2]};
  uint8_t* const to[3] = {out[0], out[1], out[2]};
  // Red's and blue's factors lose their last two bits, which changes no result. Green's are split at the ninth bit.
  const __m256i red = _mm256_set1_epi16(kRedFromCr / 4), blue = _mm256_set1_epi16((kBlueFromCb + 2) / 4);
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
#endif

}  // namespace pixelpipe::jpeg
