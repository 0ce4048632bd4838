// The inverse DCT as two products with kWeights: down the columns, then along the rows.
#include <algorithm>
#include <cstdlib>

#include "codecs/jpeg/kernels.h"
#include "common/simd.h"

namespace pixelpipe::jpeg {
namespace {

// `in` is in kFrequencyOrder. No sum overflows while the inputs fit in 16 bits, or are below kColumnLimit for rows.
template <typename T>
PP_INLINE void transform(const T (&in)[8], int32_t bias, int shift, T (&out)[8]) {
#pragma GCC unroll 4
  for (int x = 0; x < 4; ++x) {
    const int16_t* weights = kWeights[x];
    const T even = in[0] * weights[0] + in[1] * weights[1] + in[2] * weights[2] + in[3] * weights[3] + bias;
    const T odd = in[4] * weights[4] + in[5] * weights[5] + in[6] * weights[6] + in[7] * weights[7];
    out[x] = (even + odd) >> shift;
    out[7 - x] = (even - odd) >> shift;
  }
}

PP_INLINE void transpose(I32x4 a, I32x4 b, I32x4 c, I32x4 d, I32x4* out) {
  const I32x4 ab_low = shuffle<0, 4, 1, 5>(a, b), ab_high = shuffle<2, 6, 3, 7>(a, b);
  const I32x4 cd_low = shuffle<0, 4, 1, 5>(c, d), cd_high = shuffle<2, 6, 3, 7>(c, d);
  out[0] = shuffle<0, 1, 4, 5>(ab_low, cd_low);
  out[1] = shuffle<2, 3, 6, 7>(ab_low, cd_low);
  out[2] = shuffle<0, 1, 4, 5>(ab_high, cd_high);
  out[3] = shuffle<2, 3, 6, 7>(ab_high, cd_high);
}

PP_INLINE I32x4 magnitude(I32x4 value) { return value < 0 ? -value : value; }

PP_INLINE bool is_flat(const int16_t* block) {
  I16x8 any = load<I16x8>(block) & I16x8{0, -1, -1, -1, -1, -1, -1, -1};
  for (int i = 8; i < kBlockSize; i += 8) any |= load<I16x8>(block + i);
  const auto halves = load<std::array<uint64_t, 2>>(&any);
  return (halves[0] | halves[1]) == 0;
}

}  // namespace

bool idct_plain(const BlockRow& row, uint8_t* out, ptrdiff_t stride) {
  for (int i = 0; i < row.count; ++i, out += 8) {
    const int16_t* block = row.blocks + row.numbers[i] * kBlockSize;
    int32_t middle[8][8], in[8], result[8];
    for (int column = 0; column < 8; ++column) {
      for (int j = 0; j < 8; ++j)
        in[j] = static_cast<int16_t>(block[slot_at(j, column)] * row.quant[slot_at(j, column)]);
      transform(in, kColumnBias, kColumnShift, result);
      for (int y = 0; y < 8; ++y) {
        if (std::abs(result[y]) >= kColumnLimit) return false;
        middle[y][column] = result[y];
      }
    }
    for (int y = 0; y < 8; ++y) {
      transform(middle[y], kRowBias, kRowShift, result);
      for (int x = 0; x < 8; ++x) out[y * stride + x] = std::clamp(result[x], 0, 255);
    }
  }
  return true;
}

bool idct_vector(const BlockRow& row, uint8_t* out, ptrdiff_t stride) {
  for (int i = 0; i < row.count; ++i, out += 8) {
    const int16_t* block = row.blocks + row.numbers[i] * kBlockSize;
    if (row.mostly_flat && is_flat(block)) {
      const int dc = static_cast<int16_t>(block[0] * row.quant[0]);
      if (4 * std::abs(dc) >= kColumnLimit) return false;
      for (int y = 0; y < 8; ++y) std::memset(out + y * stride, std::clamp((dc + kFlatBias) >> 3, 0, 255), 8);
      continue;
    }
    I32x4 middle[2][8], in[8], result[8];  // middle[upper or lower rows][column]
    I32x4 largest = {};
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half) {
#pragma GCC unroll 4
      for (int j = 0; j < 8; j += 2) {
        const int slot = slot_at(j, 4 * half);
        const U32x4 rows = U32x4(load<U16x8>(block + slot) * load<U16x8>(row.quant + slot));
        in[j] = I32x4(rows << 16) >> 16;
        in[j + 1] = I32x4(rows) >> 16;
      }
      transform(in, kColumnBias, kColumnShift, result);
#pragma GCC unroll 8
      for (I32x4 value : result) largest |= magnitude(value);
      transpose(result[0], result[1], result[2], result[3], middle[0] + 4 * half);
      transpose(result[4], result[5], result[6], result[7], middle[1] + 4 * half);
    }
    if ((largest[0] | largest[1] | largest[2] | largest[3]) >= kColumnLimit) return false;
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half) {
      transform(middle[half], kRowBias, kRowShift, result);
      // Each holds four rows of two columns; the shuffle puts them in rows.
      U8x16 columns[4];
#pragma GCC unroll 4
      for (int x = 0; x < 4; ++x) columns[x] = U8x16(clamp_to_byte(narrow(result[2 * x], result[2 * x + 1])));
      const auto join = [](U8x16 a, U8x16 b) {
        return I32x4(shuffle<0, 8, 16, 24, 2, 10, 18, 26, 4, 12, 20, 28, 6, 14, 22, 30>(a, b));
      };
      const I32x4 left = join(columns[0], columns[1]), right = join(columns[2], columns[3]);
      const I32x4 rows[2] = {shuffle<0, 4, 1, 5>(left, right), shuffle<2, 6, 3, 7>(left, right)};
#pragma GCC unroll 4
      for (int y = 0; y < 4; ++y)
        std::memcpy(out + (4 * half + y) * stride, reinterpret_cast<const char*>(rows) + 8 * y, 8);
    }
  }
  return true;
}

}  // namespace pixelpipe::jpeg
