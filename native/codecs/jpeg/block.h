// How a block's 64 coefficients lie in memory, and the weights of the inverse DCT.
#pragma once

#include <array>
#include <cstdint>

namespace pixelpipe::jpeg {

constexpr int kBlockSize = 64;

// Frequencies are stored in this order along both axes: those that the transform combines first are neighbours.
constexpr int kFrequencyOrder[8] = {0, 4, 2, 6, 1, 3, 5, 7};

// Of the coefficient in the given row and column of that order. Rows are interleaved in pairs, ready to be multiplied
// and added in one instruction.
constexpr int slot_at(int row, int column) { return row / 2 * 16 + column * 2 + row % 2; }

// By zigzag index (T.81 figure A.6).
alignas(64) inline constexpr std::array<uint8_t, kBlockSize> kSlots = [] {
  int rank[8] = {};
  for (int i = 0; i < 8; ++i) rank[kFrequencyOrder[i]] = i;
  std::array<uint8_t, kBlockSize> slots = {};
  int k = 0;
  for (int diagonal = 0; diagonal < 15; ++diagonal) {
    for (int i = 0; i <= diagonal; ++i) {
      const int row = diagonal % 2 ? i : diagonal - i, column = diagonal - row;
      if (row < 8 && column < 8) slots[k++] = slot_at(rank[row], rank[column]);
    }
  }
  return slots;
}();

// kWeights[x][i] is about 8192 sqrt(2) cos((2x + 1) u pi / 16), for the frequency u = kFrequencyOrder[i] > 0. Sample
// 7 - x has the same weights, with those of the odd frequencies negated. They are what the Loeffler-Ligtenberg-Moschytz
// factorisation with 13-bit constants multiplies out to, last digits included, because Pillow's bytes depend on them.
constexpr int16_t kWeights[4][8] = {
    {8192, 8192, 10703, 4433, 11363, 9633, 6437, 2260},
    {8192, -8192, 4433, -10704, 9633, -2259, -11362, -6436},
    {8192, -8192, -4433, 10704, 6437, -11362, 2261, 9633},
    {8192, 8192, -10703, -4433, 2260, -6436, 9633, -11363},
};

// Columns are transformed first, and keep two bits of fraction.
constexpr int kColumnShift = 11;
constexpr int kRowShift = 18;
constexpr int32_t kColumnBias = 1 << (kColumnShift - 1);
constexpr int32_t kRowBias = (1 << (kRowShift - 1)) + (128 << kRowShift);

// Every sample of a block with no AC coefficients is (DC + kFlatBias) / 8, and its first pass gives 4 DC.
constexpr int kFlatBias = 4 + 8 * 128;

// Pictures stay near 4096 after the first pass. From here on 16-bit decoders overflow, each in its own way.
constexpr int kColumnLimit = 1 << 14;

}  // namespace pixelpipe::jpeg
