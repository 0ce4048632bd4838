// The segments that come before and between the scans of compressed data (T.81 annex B).
#pragma once

#include <array>

#include "codecs/jpeg/decoder.h"

namespace pixelpipe::jpeg {

constexpr int kMaxComponents = 4;
constexpr int kMaxBlocksPerMcu = 10;

enum Marker : uint8_t {
  kBaselineFrame = 0xC0,
  kExtendedFrame = 0xC1,
  kProgressiveFrame = 0xC2,
  kHuffmanTables = 0xC4,
  kRestart0 = 0xD0,
  kStartOfImage = 0xD8,
  kEndOfImage = 0xD9,
  kStartOfScan = 0xDA,
  kQuantTables = 0xDB,
  kRestartInterval = 0xDD,
  kApp0 = 0xE0,
  kApp14 = 0xEE,
  kApp15 = 0xEF,
  kComment = 0xFE,
};

// A Huffman table as the file has it: how many codes there are of 1 to 16 bits, then their symbols.
struct HuffmanSpec {
  const uint8_t* data = nullptr;
  int size = 0;
};

// 64 steps in zigzag order, as the file has them.
struct QuantSpec {
  const uint8_t* data = nullptr;
  bool wide = false;

  int step(int k) const { return wide ? data[2 * k] << 8 | data[2 * k + 1] : data[k]; }
};

struct Component {
  int across = 1;  // blocks in an MCU
  int down = 1;
  int first_block = 0;  // its place in the MCU
  QuantSpec quant;
  HuffmanSpec dc;  // of its latest scan
  HuffmanSpec ac;

  int blocks() const { return across * down; }
};

// Points into the file, which must outlast it.
struct Frame : Header {
  int components = 0;
  std::array<Component, kMaxComponents> component;
  bool is_ycbcr = false;  // of the first three components; with a fourth, they are inks
  bool is_progressive = false;
  int max_across = 1;
  int max_down = 1;
  int blocks_per_mcu = 0;
  int mcus_across = 0;
  int mcus_down = 0;
  int restart_interval = 0;  // in MCUs; 0 for none
  size_t scan_offset = 0;

  int mcus() const { return mcus_across * mcus_down; }
  int interval_mcus() const { return restart_interval ? restart_interval : mcus(); }
  int intervals() const { return shrunk(mcus(), interval_mcus()); }
};

// A scan holds bits of the coefficients `first` to `last`, in zigzag order, of some components.
struct Scan {
  int count = 0;
  int components[kMaxComponents] = {};  // in rising order
  int first = 0, last = 0;
  int known_bit = 0;  // the lowest that earlier scans gave, or 0 if there were none
  int low_bit = 0;    // the lowest that this one gives
};

// Walks through a file's segments, and keeps `frame` up to date.
class Parser {
 public:
  Parser(const uint8_t* file, size_t size, Frame& frame);

  // Reads up to the first scan's data. After kOk, every table that the scan needs exists and is valid.
  Status read_start();
  // The same for the next scan, from a marker at `offset` on. At the end of the image, scan().count is 0.
  Status read_on(size_t offset);

  const Scan& scan() const { return scan_; }

 private:
  static constexpr int kTableSlots = 4;
  struct Segment;

  Status read(int marker, Segment segment);
  Status read_size(Segment segment);
  Status lay_out_mcus();
  Status read_huffman_tables(Segment segment);
  Status read_quant_tables(Segment segment);
  Status read_scan(Segment segment);
  Status check_tables(const Component& component) const;
  bool is_ycbcr() const;

  const uint8_t* file_;
  size_t size_;
  Frame& frame_;
  Scan scan_;
  HuffmanSpec dc_[kTableSlots], ac_[kTableSlots];
  QuantSpec quant_[kTableSlots];
  uint8_t ids_[kMaxComponents] = {};
  uint8_t quant_slots_[kMaxComponents] = {};
  bool has_jfif_ = false;
  int adobe_transform_ = -1;
};

}  // namespace pixelpipe::jpeg
