// The inverse DCT straight to a half or a quarter of the size, with the rounding of Pillow's `draft`.
#include <algorithm>

#include "codecs/jpeg/kernels.h"

namespace pixelpipe::jpeg {
namespace {

// As kWeights, summed over the two or four samples that one replaces. Pillow's bytes depend on the last digits.
template <int kSide>
constexpr int32_t kSums[kSide / 2][8] = {{16384, 0, 15137, -6270, 20995, 7373, -4926, -4176},
                                         {16384, 0, -15137, 6270, 8697, -17799, 11893, -1730}};
template <>
constexpr int32_t kSums<2>[1][8] = {{32768, 0, 0, 0, 29692, -10426, 6967, -5906}};

// Transforms kCount lines side by side. in(i, line) is the coefficient of frequency kFrequencyOrder[i].
template <int kSide, int kCount, int kShift, typename In>
PP_INLINE void transform(In in, uint32_t bias, int32_t (&out)[kSide][kCount]) {
  for (int x = 0; x < kSide / 2; ++x) {
    for (int line = 0; line < kCount; ++line) {
      uint32_t halves[2] = {bias, 0};
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i) halves[i / 4] += static_cast<uint32_t>(in(i, line)) * kSums<kSide>[x][i];
      out[x][line] = static_cast<int32_t>(halves[0] + halves[1]) >> kShift;
      out[kSide - 1 - x][line] = static_cast<int32_t>(halves[0] - halves[1]) >> kShift;
    }
  }
}

template <int kSide>
PP_INLINE bool reduce(const BlockRow row, uint8_t* out, ptrdiff_t stride) {
  constexpr int kExtra = kSide == 4 ? 1 : 2;  // bits that the sums have gained
  // Half of what the full transform allows, as the larger weights overflow sooner.
  constexpr int kLimit = kColumnLimit / 2;
  uint32_t largest = 0;
  for (int i = 0; i < row.count; ++i, out += kSide) {
    const int16_t* const block = row.blocks + row.numbers[i] * kBlockSize;
    int32_t scaled[kBlockSize], columns[kSide][8], samples[kSide][kSide];
    for (int k = 0; k < kBlockSize; ++k) {
      scaled[k] = block[k] * row.quant[k];
      largest |= static_cast<uint32_t>(scaled[k]) + kLimit;
    }
    transform<kSide, 8, kColumnShift + kExtra>([&](int v, int u) { return scaled[slot_at(v, u)]; },
                                               kColumnBias << kExtra, columns);
    for (const auto& line : columns) {
      for (int32_t value : line) largest |= value + kLimit;
    }
    transform<kSide, kSide, kRowShift + kExtra>([&](int u, int y) { return columns[y][u]; }, kRowBias << kExtra,
                                                samples);
    for (int y = 0; y < kSide; ++y) {
      for (int x = 0; x < kSide; ++x) out[y * stride + x] = std::clamp(samples[x][y], 0, 255);
    }
  }
  return largest < 2 * kLimit;
}

PP_INLINE bool reduce(const BlockRow& row, int side, uint8_t* out, ptrdiff_t stride) {
  return side == 4 ? reduce<4>(row, out, stride) : reduce<2>(row, out, stride);
}

#if PP_X86
PP_TARGET_VECTOR bool reduce_sse4(const BlockRow& row, int side, uint8_t* out, ptrdiff_t stride) {
  return reduce(row, side, out, stride);
}

PP_TARGET_AVX2 bool reduce_avx2(const BlockRow& row, int side, uint8_t* out, ptrdiff_t stride) {
  return reduce(row, side, out, stride);
}
#endif

}  // namespace

bool idct_reduced(const BlockRow& row, int side, uint8_t* out, ptrdiff_t stride) {
#if PP_X86
  if (cpu_level() >= Level::kAvx2) return reduce_avx2(row, side, out, stride);
  if (cpu_level() >= Level::kVector) return reduce_sse4(row, side, out, stride);
#endif
  return reduce(row, side, out, stride);
}

}  // namespace pixelpipe::jpeg
