// Decodes one scan of a progressive JPEG, a row at a time (T.81 G.1.2).
#pragma once

#include "codecs/jpeg/huffman.h"
#include "codecs/jpeg/scans.h"

namespace pixelpipe::jpeg {

// One component's blocks in a row of MCUs.
struct BlockRows {
  int across = 0, down = 0;  // in an MCU
  int columns = 0;
  // Block x of the first row is at blocks + places[x], and each row below is `across` blocks further on. Those that
  // the region does not need are all in one place, which nothing reads.
  int16_t* blocks = nullptr;
  const uint32_t* places = nullptr;
  int first_needed = 0, end_needed = 0;  // columns
  // For every block, row by row: bit k says whether its coefficient k is not 0. That is all that it takes to follow a
  // later scan through a block.
  uint64_t* masks = nullptr;
};

class ScanReader {
 public:
  // `scans` must last while it is read.
  void start(const Scans& scans, const StoredScan& scan);

  // Adds the scan's part of the next row of MCUs to `rows`, which has each component of the frame. Returns false if
  // the data is corrupt.
  bool read(const BlockRows* rows);

 private:
  static constexpr int kWindow = 10;

  // What a code means for this scan.
  struct Symbol {
    static constexpr uint8_t kEnd = 1, kBad = 3;

    uint8_t bits;  // of the code and of the number after it; 0 in the table for a code longer than the window
    uint8_t size;  // of that number
    uint8_t run;
    uint8_t kind;  // 0 for a coefficient or sixteen zeros, and kEnd for a run of ends of band
  };

  struct Code {
    HuffmanCode huffman;
    Symbol table[1 << kWindow];
  };
  class Bits;

  Symbol symbol_for(int length, int symbol) const;
  Symbol next_symbol(const Code& code, const Bits& bits) const;
  bool restart();

  // Each reads the units from `x` up to `end` of a row. Without kKeep, only the masks are brought up to date.
  bool read_dc(const BlockRows* rows, int y, int x, int end);
  template <bool kKeep>
  bool read_ac(const BlockRows& rows, int y, int x, int end);
  template <bool kKeep, bool kDeposit>
  bool refine_ac(const BlockRows& rows, int y, int x, int end);
  template <bool kDeposit>
  bool read_units(const BlockRows* rows, int y, int x, int end);

  template <bool kDeposit>
  bool read_rows(const BlockRows* rows);
#if PP_X86
  PP_TARGET_AVX2 bool read_with_bmi(const BlockRows* rows, bool deposit);
#endif

  const StoredScan* scan_ = nullptr;
  const uint8_t* data_ = nullptr;
  const uint64_t* bound_ = nullptr;  // the end of the current restart interval
  uint64_t position_ = 0;
  int next_row_ = 0;
  int units_left_ = 0;  // in the interval
  int ended_ = 0;       // blocks to come that have no new coefficient
  int predictors_[kMaxComponents] = {};
  std::vector<Code> codes_;
};

}  // namespace pixelpipe::jpeg
