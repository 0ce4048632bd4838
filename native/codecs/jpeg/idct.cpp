// The inverse DCT as two products with kWeights: down the columns, then along the rows.
#include <algorithm>
#include <cstdlib>

#include "codecs/jpeg/kernels.h"

namespace pixelpipe::jpeg {
namespace {

// `in` is in kFrequencyOrder. No sum overflows while the inputs fit in 16 bits, or are below kColumnLimit for rows.
PP_INLINE void transform(const int32_t (&in)[8], int32_t bias, int shift, int32_t (&out)[8]) {
#pragma GCC unroll 4
  for (int x = 0; x < 4; ++x) {
    const int16_t* weights = kWeights[x];
    const int32_t even = in[0] * weights[0] + in[1] * weights[1] + in[2] * weights[2] + in[3] * weights[3] + bias;
    const int32_t odd = in[4] * weights[4] + in[5] * weights[5] + in[6] * weights[6] + in[7] * weights[7];
    out[x] = (even + odd) >> shift;
    out[7 - x] = (even - odd) >> shift;
  }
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

}  // namespace pixelpipe::jpeg
