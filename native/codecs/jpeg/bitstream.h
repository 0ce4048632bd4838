// The compressed data with its stuffed bytes removed, so that reading bits takes no branch.
#pragma once

#include <cstring>
#include <vector>

#include "codecs/jpeg/markers.h"
#include "common/cpu.h"
#include "common/scratch.h"

namespace pixelpipe::jpeg {

// The next 64 bits, the first of them highest.
PP_INLINE uint64_t load_bits(const uint8_t* data) {
  uint64_t bits;
  std::memcpy(&bits, data, sizeof bits);
  return __builtin_bswap64(bits);
}

// Each restart interval, the last included, is followed by a fence: a run of ones that no symbol can jump over and that
// is no Huffman code. So the scanner's fast loop needs no test for markers, or for the end.
class Bitstream {
 public:
  static constexpr size_t kFenceBytes = 8;

  // Checks that every marker up to the end of the image is there and in order. `slack` zeros follow the last fence.
  Status load(const uint8_t* file, size_t size, const Frame& frame, size_t slack);

  // Or it is made of runs of another's bits, in rising order, as one interval.
  void begin_excerpt(const Bitstream& whole, size_t slack);
  void append(const Bitstream& whole, uint64_t from, uint64_t to);
  void end_excerpt(size_t slack);

  const uint8_t* data() const { return bytes_.data(); }
  size_t size() const { return fences_.back(); }
  // Where the fence after each interval starts.
  const std::vector<size_t>& fences() const { return fences_; }
  size_t start_of(int interval) const { return interval ? fences_[interval - 1] + kFenceBytes : 0; }
  // At least 57 bits.
  uint64_t bits_at(uint64_t position) const { return load_bits(data() + position / 8) << position % 8; }

 private:
  Scratch<uint8_t> bytes_;
  std::vector<size_t> fences_;
  uint64_t appended_ = 0;  // in bits
};

}  // namespace pixelpipe::jpeg
