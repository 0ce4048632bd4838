// What the baseline and the progressive encoder share: symbols, their codes and their bits.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "tests/jpeg_encoder.h"

namespace pixelpipe::testing {

constexpr int kRestart = -1;  // `symbol` is the marker
constexpr int kRaw = -2;      // `symbol` is the number of bits in `extra`

struct Symbol {
  int table;  // an index into the scan's codes, kRestart or kRaw
  int symbol;
  int extra;
};

inline Symbol symbol_for(int table, int run, int value) {
  int size = 0;
  while (std::abs(value) >> size) ++size;
  return {table, run << 4 | size, value < 0 ? value + (1 << size) - 1 : value};
}

struct Code {
  int length[256] = {};
  int bits[256] = {};
  std::string spec = std::string(16, 0);

  // Shannon's lengths, for counts that are padded to leave room for the rare symbols and for the code of all ones.
  Code(const std::vector<Symbol>& symbols, int table, Codes codes) {
    int64_t counts[256] = {}, total = 0;
    for (const Symbol& symbol : symbols) {
      if (symbol.table == table) ++counts[symbol.symbol], ++total;
    }
    for (int s = 0; s < 256; ++s) {
      if (counts[s] == 0) continue;
      while (length[s] < 16 && counts[s] << length[s] <= total + total / 128) ++length[s];
      if (codes == Codes::kLong) length[s] = std::max(length[s], 12 + s % 5);
    }
    for (int i = 0, rank = 1; i < 256 && codes == Codes::kSkewed; ++i) {
      const int s = (37 * i + total) % 256;
      if (counts[s] == 0) continue;
      length[s] = std::min(rank + (rank > 7), 16);
      ++rank;
    }
    for (int size = 1, next = 0; size <= 16; ++size, next *= 2) {
      for (int s = 0; s < 256; ++s) {
        if (length[s] != size) continue;
        bits[s] = next++;
        ++spec[size - 1];
        spec.push_back(static_cast<char>(s));
      }
    }
  }
};

class BitWriter {
 public:
  explicit BitWriter(Bytes& out) : out_(out) {}

  void put(int bits, int count) {
    for (pending_ = pending_ << count | bits, count_ += count; count_ >= 8; count_ -= 8) {
      out_.push_back(pending_ >> (count_ - 8));
      if (out_.back() == 0xFF) out_.push_back(0);
    }
  }

  void pad() {
    if (count_) put(0xFF >> count_, 8 - count_);
  }

 private:
  Bytes& out_;
  uint32_t pending_ = 0;
  int count_ = 0;
};

inline std::string u8(int value) { return std::string(1, static_cast<char>(value)); }
inline std::string u16(int value) { return u8(value >> 8) + u8(value); }

inline void write_symbols(const std::vector<Symbol>& symbols, const std::vector<Code>& codes, Bytes& file) {
  BitWriter writer(file);
  for (const auto& [table, symbol, extra] : symbols) {
    if (table == kRestart) {
      writer.pad();
      file.push_back(0xFF);
      file.push_back(symbol);
      continue;
    }
    if (table != kRaw) writer.put(codes[table].bits[symbol], codes[table].length[symbol]);
    writer.put(extra, symbol & 15);
  }
  writer.pad();
}

// Appends scans in a random order, and the end of the image, to a file that has its frame header.
void write_progressively(Jpeg& jpeg, Random& random);

}  // namespace pixelpipe::testing
