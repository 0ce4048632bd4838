// A token is the result of one table look-up: up to two coefficients of a block, or one and the end of the block.
//
// A table entry and the scanner's state share one 32-bit layout, so that a step is `state += entry`:
//
//   bits    in an entry                                in a state
//   0-5     bits consumed                              bits consumed since the last whole byte that was loaded
//   6-12    coefficients passed, +64 at end of block   k, the next zigzag index; 64 or more once the block is over
//   13-16   0, or +8 in an escape and -8 after it      the block's place in the MCU, +8 after an escape (huffman.h)
//   17-20   size in bits of the last coefficient       a running sum, of no meaning in itself
//   21-24   distance from the first one to the last    the same
//   25-31   the first coefficient, signed              the same
//
// The scanner logs each state, and the last 16 bits that it consumed, which end in the last coefficient's own bits.
// The difference between two states gives the entry back. Either coefficient may be 0, which means that it is absent.
#pragma once

#include <cstdint>

namespace pixelpipe::jpeg {

constexpr int kIndexShift = 6;
constexpr int kPlaceShift = 13;
constexpr int kSizeShift = 17;
constexpr int kGapShift = 21;
constexpr int kFirstShift = 25;

constexpr uint32_t kConsumedMask = (1 << kIndexShift) - 1;
constexpr uint32_t kEndOfBlock = 64 << kIndexShift;
constexpr int kEndOfBlockBit = kIndexShift + 6;
constexpr int kNodeBits = kSizeShift - kIndexShift;

// The place in the MCU and k together: all that the next look-up depends on, apart from the bits.
constexpr uint32_t node_of(uint32_t state) { return state >> kIndexShift & ((1 << kNodeBits) - 1); }
constexpr int index_of(uint32_t state) { return state >> kIndexShift & 127; }
constexpr int place_of(uint32_t state) { return state >> kPlaceShift & 15; }

// A run of a scanner's log. states[-1] is readable, and so are kTokenSlack elements past the end.
struct Tokens {
  const uint32_t* states;
  const uint16_t* bits;
  int count;

  Tokens slice(int from, int to) const { return {states + from, bits + from, to - from}; }
  // Whether the first token belongs to a block that began before it.
  bool takes_up_block() const { return !(states[-1] & kEndOfBlock); }
};

constexpr int kTokenSlack = 64;

// One token, unpacked.
struct Token {
  int first;
  int last;
  int gap;
  int index;

  Token(const Tokens& tokens, int i) {
    const uint32_t entry = tokens.states[i] - (tokens.states[i - 1] >> kSizeShift << kSizeShift);
    const int mask = (1 << (entry >> kSizeShift & 15)) - 1;
    const int magnitude = tokens.bits[i] & mask;
    first = static_cast<int32_t>(entry) >> kFirstShift;
    last = magnitude > mask / 2 ? magnitude : magnitude - mask;  // T.81 F.2.2.1
    gap = entry >> kGapShift & 15;
    index = index_of(entry);
  }

  int first_index() const { return (index - 1 - gap) & 63; }
  // A run past the end of the block lands on its last coefficient, as in Pillow.
  int last_index() const { return index < 64 ? index - 1 : 63; }
  // Of a block's first token.
  int dc_difference() const { return gap ? first : first + last; }
};

}  // namespace pixelpipe::jpeg
