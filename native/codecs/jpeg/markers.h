// The segments that come before the compressed data (T.81 annex B).
#pragma once

#include <array>

#include "codecs/jpeg/decoder.h"

namespace pixelpipe::jpeg {

constexpr int kMaxComponents = 3;
constexpr int kMaxBlocksPerMcu = 10;

enum Marker : uint8_t {
  kBaselineFrame = 0xC0,
  kExtendedFrame = 0xC1,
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
  HuffmanSpec dc;
  HuffmanSpec ac;

  int blocks() const { return across * down; }
};

// Points into the file, which must outlast it.
struct Frame : Header {
  int components = 0;
  std::array<Component, kMaxComponents> component;
  bool is_ycbcr = false;
  int max_across = 1;
  int max_down = 1;
  int blocks_per_mcu = 0;
  int mcus_across = 0;
  int mcus_down = 0;
  int restart_interval = 0;  // in MCUs; 0 for none
  size_t scan_offset = 0;

  int mcus() const { return mcus_across * mcus_down; }
  int intervals() const { return restart_interval ? (mcus() + restart_interval - 1) / restart_interval : 1; }
};

// After kOk, every table that a component names exists and is valid.
Status read_frame(const uint8_t* data, size_t size, Frame& frame);

}  // namespace pixelpipe::jpeg
