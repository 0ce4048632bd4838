// YCbCr to RGB. The vector forms stay within 16 bits; the tests compare them with the plain form on every input.
#include <algorithm>

#include "jpeg/kernels.h"
#include "jpeg/simd.h"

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

void colour_vector(const uint8_t* const in[3], uint8_t* const out[3], int count) {
  if (count < 8) return colour_plain(in, out, count);
  const uint8_t* const from[3] = {in[0], in[1], in[2]};
  uint8_t* const to[3] = {out[0], out[1], out[2]};
  for (int next = 0; next < count; next += 8) {
    const int x = std::min(next, count - 8);
    const auto read = [&](int c) { return __builtin_convertvector(load<U8x8>(from[c] + x), I16x8); };
    const auto write = [&](int c, I16x8 value) {
      store(to[c] + x, __builtin_convertvector(clamp_to_byte(value), U8x8));
    };
    const I16x8 y = read(0), cb = read(1) - 128, cr = read(2) - 128;
    write(0, y + cr + scale<kRedFromCr - kOne>(cr));
    write(1, y - cr + scale<kGreenFromCb, kGreenFromCr + kOne>(cb, cr));
    write(2, y + cb + cb + scale<kBlueFromCb - 2 * kOne>(cb));
  }
}

#if PP_X86
namespace {

// In 15-bit fixed point. Red's last bit is lost, which changes no result.
constexpr int16_t kRed = (kRedFromCr - kOne) / 2, kBlue = (kBlueFromCb - 2 * kOne) / 2;

// Green's factors as in scale(), as pairs of bytes. They multiply uncentred chroma, which the bias makes up for.
constexpr int kGreenCr = kGreenFromCr + kOne;
constexpr int16_t kGreenHigh = high_byte(kGreenCr) * 256 + static_cast<uint8_t>(high_byte(kGreenFromCb));
constexpr int16_t kGreenLow = low_byte(kGreenCr) * 256 + static_cast<uint8_t>(low_byte(kGreenFromCb));
constexpr int16_t kGreenBias = 128 - (kGreenFromCb + kGreenCr) / 2;

}  // namespace

PP_TARGET_AVX2 void colour_avx2(const uint8_t* const in[3], uint8_t* const out[3], int count) {
  if (count < 32) return colour_vector(in, out, count);
  const uint8_t* const from[3] = {in[0], in[1], in[2]};
  uint8_t* const to[3] = {out[0], out[1], out[2]};
  const __m256i green_high = _mm256_set1_epi16(kGreenHigh), green_low = _mm256_set1_epi16(kGreenLow);
  for (int next = 0; next < count; next += 32) {
    const int x = std::min(next, count - 32);
    const __m256i luma = load256(from[0] + x), blue = load256(from[1] + x), red = load256(from[2] + x);
    __m256i rgb[3][2];
    for (int half = 0; half < 2; ++half) {
      const __m256i y = half ? _mm256_unpackhi_epi8(luma, __m256i{}) : _mm256_unpacklo_epi8(luma, __m256i{});
      const __m256i chroma = half ? _mm256_unpackhi_epi8(blue, red) : _mm256_unpacklo_epi8(blue, red);
      const __m256i cb = _mm256_sub_epi16(chroma & _mm256_set1_epi16(255), _mm256_set1_epi16(128));
      const __m256i cr = _mm256_sub_epi16(_mm256_srli_epi16(chroma, 8), _mm256_set1_epi16(128));
      const __m256i green =
          _mm256_add_epi16(_mm256_add_epi16(_mm256_maddubs_epi16(chroma, green_high), _mm256_set1_epi16(kGreenBias)),
                           _mm256_srai_epi16(_mm256_maddubs_epi16(chroma, green_low), 8));
      rgb[0][half] = _mm256_add_epi16(_mm256_add_epi16(y, cr), _mm256_mulhrs_epi16(cr, _mm256_set1_epi16(kRed)));
      rgb[1][half] = _mm256_add_epi16(_mm256_sub_epi16(y, cr), _mm256_srai_epi16(green, 8));
      rgb[2][half] = _mm256_add_epi16(_mm256_add_epi16(y, _mm256_add_epi16(cb, cb)),
                                      _mm256_mulhrs_epi16(cb, _mm256_set1_epi16(kBlue)));
    }
    for (int c = 0; c < 3; ++c) store256(to[c] + x, _mm256_packus_epi16(rgb[c][0], rgb[c][1]));
  }
}
#endif

}  // namespace pixelpipe::jpeg
