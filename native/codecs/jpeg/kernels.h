// The loops that have a form for each CPU level. The plain forms define the results.
#pragma once

#include <cstddef>

#include "codecs/jpeg/block.h"
#include "codecs/jpeg/token.h"
#include "common/cpu.h"

namespace pixelpipe::jpeg {

// Bytes that the row kernels may read, or write where it says so, past the end of a row.
constexpr int kRowSlack = 128;
// The blocks that are built and transformed together.
constexpr int kMaxBlocks = 128;

// Copies compressed bytes without the 0 that follows each 0xFF, and stops at a marker's 0xFF or at the end.
// May write as many bytes as there are from `in` to `end`.
using Unstuff = void(const uint8_t*& in, const uint8_t* end, uint8_t*& out);

// Lists the tokens that start a block and those blocks' DC differences, and returns their number.
// May write kTokenSlack elements more.
using FindBlocks = int(Tokens tokens, uint16_t* starts, int16_t* differences);

// Builds the blocks from number `block` to `end` out of one token or more, all but their DC coefficients. It adds to a
// block that the tokens take up. Block 0 takes stray writes, and `end` is at most 1 + kMaxBlocks.
using Scatter = void(Tokens tokens, int block, int end, int16_t* blocks);

// Blocks that lie side by side in the picture.
struct BlockRow {
  const int16_t* blocks;    // aligned to 64 bytes
  const uint16_t* numbers;  // which of them, from left to right
  int count;
  const int16_t* quant;  // laid out and aligned like a block
  bool mostly_flat;      // a hint: elsewhere, looking for blocks with no AC coefficients costs more than it saves
};

// Writes 8 rows, with slack. Returns false if a value reaches kColumnLimit.
using Idct = bool(const BlockRow& row, uint8_t* out, ptrdiff_t stride);

// Averages squares of four samples into `count` samples, with slack. `out` may be `upper`.
using Halve = void(const uint8_t* upper, const uint8_t* lower, int bias, uint8_t* out, int count);

// out = (3 near + far + bias) / 4, with slack.
using Blend = void(const uint8_t* near, const uint8_t* far, int bias, uint8_t* out, int count);

// Blends two rows likewise, then each of `count` samples with its left and its right neighbour into two, with slack.
// Reads near[-1] and far[-1]. The biases are in sixteenths.
using Widen = void(const uint8_t* near, const uint8_t* far, int left_bias, int right_bias, uint8_t* out, int count);

// YCbCr to RGB. Writes exactly `count` samples to each row.
using Colour = void(const uint8_t* const in[3], uint8_t* const out[3], int count);

// JFIF's matrix, in 16-bit fixed point.
constexpr int kRedFromCr = 91881, kGreenFromCb = -22554, kGreenFromCr = -46802, kBlueFromCb = 116130;

struct Kernels {
  Unstuff* unstuff;
  FindBlocks* find_blocks;
  Scatter* scatter;
  Idct* idct;
  Halve* halve;
  Blend* blend;
  Widen* widen;
  Colour* colour;
};

// Those of the current level.
const Kernels& kernels();

// These two have one form, which compilers vectorise.
// Like Idct, to `side` rows of `side` samples a block, where that is 2 or 4.
bool idct_reduced(const BlockRow& row, int side, uint8_t* out, ptrdiff_t stride);
// Turns an ink into the light that it and black leave, as Pillow converts CMYK. `white` is black, inverted.
void remove_inks(uint8_t* ink, bool is_inverted, const uint8_t* white, int count);

Unstuff unstuff_plain, unstuff_avx2, unstuff_avx512;
FindBlocks find_blocks_plain, find_blocks_vector, find_blocks_avx2, find_blocks_avx512;
Scatter scatter_plain, scatter_vector, scatter_avx2, scatter_avx512;
Idct idct_plain, idct_vector, idct_avx2, idct_avx512;
Halve halve_plain, halve_vector, halve_avx2;
Blend blend_plain, blend_vector, blend_avx2;
Widen widen_plain, widen_vector, widen_avx2;
Colour colour_plain, colour_vector, colour_avx2, colour_avx512;

}  // namespace pixelpipe::jpeg
