// Builds the look-up tables that turn bits into tokens, and the state machine that chooses among them.
#pragma once

#include <vector>

#include "jpeg/markers.h"
#include "jpeg/token.h"

namespace pixelpipe::jpeg {

#ifndef WINDOW
#define WINDOW 10
#endif
constexpr int kWindowBits = WINDOW;
// Three look-ups share one load of 57 bits. An entry that would need more, or a longer code than the window, is 0.
constexpr int kMaxEntryBits = 18;

// The canonical code of T.81 annex C.
class HuffmanCode {
 public:
  void assign(const HuffmanSpec& spec, bool is_dc);
  bool is(const HuffmanSpec& spec) const;

  // The entry for the one symbol that `bits` start with, however long; 0 if they start with no code.
  uint32_t decode(uint64_t bits) const;

  // Calls visit(length, code, symbol) for the codes of up to `max_length` bits, in rising order.
  template <typename Visit>
  void for_each(int max_length, Visit visit) const {
    for (int length = 1; length <= max_length; ++length) {
      for (int code = limit_[length] - spec_[length - 1]; code < limit_[length]; ++code) {
        visit(length, code, spec_[code + symbol_offset_[length]]);
      }
    }
  }

  uint32_t entry(int length, int symbol) const;

 private:
  std::vector<uint8_t> spec_;
  bool is_dc_ = false;
  int limit_[17] = {};  // by length: one more than the last code
  int symbol_offset_[17] = {};
};

class HuffmanTables {
 public:
  // Keeps what the last image had in common with this one.
  void build(const Frame& frame);

  // The state that precedes an MCU.
  uint32_t initial_state() const { return (period_ - 1) << kPlaceShift | kEndOfBlock; }
  // The code of the next symbol, for a state that has been wrapped.
  const HuffmanCode& code_for(uint32_t state) const;

  // By node. Adding `wrap` to the state moves it from the end of a block to the start of the next.
  uint32_t wrap[kMaxBlocksPerMcu * 128];
  const uint32_t* table[kMaxBlocksPerMcu * 128];

 private:
  static constexpr int kEntries = 1 << kWindowBits;

  // The tables of the components that have the same two codes.
  struct Set {
    alignas(64) uint32_t start[kEntries];  // DC, and the AC symbol after it
    uint32_t pairs[kEntries];              // two AC symbols
    uint32_t singles[kEntries];            // one AC symbol: near the end of a block, what follows may be a DC symbol
    HuffmanCode dc, ac;

    void build(const Component& component);
  };

  void link(const std::array<uint8_t, kMaxBlocksPerMcu>& set_of_block, int period);

  Set sets_[kMaxComponents];
  std::array<uint8_t, kMaxBlocksPerMcu> set_of_block_ = {};
  int period_ = 0;
};

}  // namespace pixelpipe::jpeg
