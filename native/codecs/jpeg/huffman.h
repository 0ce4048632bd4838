// Builds the look-up tables that turn bits into tokens, and the state machine that chooses among them.
#pragma once

#include "codecs/jpeg/markers.h"
#include "codecs/jpeg/token.h"
#include "common/simd.h"

namespace pixelpipe::jpeg {

// The bits that one look-up sees. Wider tables stall less often, but crowd a first-level cache of 32 KiB.
constexpr int kMaxWindow = 11;
// Three look-ups share one load of 57 bits. An entry that would need more, or a longer code than the window, is 0.
constexpr int kMaxEntryBits = 18;
// An entry of 0 stalls all the lanes. Most long AC codes start with this many ones, so those make a token of their own:
// an escape, which holds no coefficient and leads to a table for the rest of the code.
constexpr int kEscapeBits = 7;

// Entries by the next few bits, the window. A table starts 64 - window bytes into a cache line, so its address is also
// the count by which to shift the bits: one register serves for both.
class Table {
 public:
  Table() = default;
  Table(uint8_t* line, int window) : entries_(line + 64 - window) {}

  uint8_t* entries() const { return entries_; }
  int window() const { return 64 - shift(); }
  PP_INLINE uint32_t look_up(uint64_t bits) const { return load<uint32_t>(entries_ + (bits >> shift()) * 4); }

 private:
  PP_INLINE unsigned shift() const { return reinterpret_cast<uintptr_t>(entries_) % 64; }

  uint8_t* entries_ = nullptr;
};

// The canonical code of T.81 annex C.
class HuffmanCode {
 public:
  void assign(const HuffmanSpec& spec, bool is_dc);
  bool is(const HuffmanSpec& spec) const;

  struct Found {
    int length;  // 0 if there is no such code
    int symbol;
  };
  // The code that `bits` start with, however long.
  Found find(uint64_t bits) const;

  // Calls visit(length, code, symbol) for the codes of up to `max_length` bits, in rising order.
  template <typename Visit>
  void for_each(int max_length, Visit visit) const {
    for (int length = 1; length <= max_length; ++length) {
      for (int code = limit_[length] - spec_[length - 1]; code < limit_[length]; ++code) {
        visit(length, code, spec_[code + symbol_offset_[length]]);
      }
    }
  }

  // For a token of one symbol, whose code has this length.
  uint32_t entry(int length, int symbol) const;

 private:
  uint8_t spec_[16 + 256] = {};
  int spec_size_ = 0;
  bool is_dc_ = false;
  int limit_[17] = {};  // by length: one more than the last code
  int symbol_offset_[17] = {};
  uint16_t padded_limit_[16] = {};  // from length 1 on, followed by zeros to 16 bits
};

class HuffmanTables {
 public:
  // Keeps what the last image had in common with this one.
  void build(const Frame& frame);

  // The state that precedes an MCU.
  uint32_t initial_state() const { return (period_ - 1) << kPlaceShift | kEndOfBlock; }
  // The next entry, however long, for a state that has been wrapped. It is 0 if the bits start with no code.
  uint32_t decode(uint32_t state, uint64_t bits) const;

  // By node. Adding `wrap` to the state moves it from the end of a block to the start of the next.
  uint32_t wrap[1 << kNodeBits];
  Table table[1 << kNodeBits];

 private:
  template <int kWindow>
  struct Storage {
    alignas(64) uint8_t bytes[64 + (4 << kWindow) + 64];  // filling it writes past the end

    Table table() { return {bytes, kWindow}; }
  };

  // The tables of the components that have the same two codes.
  struct Set {
    Storage<9> start;                // DC, and the AC symbol after it
    Storage<kMaxWindow> pairs;       // two AC symbols
    Storage<8> singles;              // one AC symbol: near the end of a block, what follows may be a DC symbol
    Storage<16 - kEscapeBits> rest;  // of one AC symbol, after an escape
    HuffmanCode dc, ac;
    bool has_escapes = false;

    void build(const Component& component, bool with_escapes);
    void add_escapes();
  };

  void link(const std::array<uint8_t, kMaxBlocksPerMcu>& set_of_block, int period);

  Set sets_[kMaxComponents];
  std::array<uint8_t, kMaxBlocksPerMcu> set_of_block_ = {};
  int period_ = 0;
};

}  // namespace pixelpipe::jpeg
