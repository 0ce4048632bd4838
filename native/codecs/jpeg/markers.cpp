#include "codecs/jpeg/markers.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <string_view>

#include "codecs/jpeg/typical_tables.h"

namespace pixelpipe::jpeg {
namespace {

using namespace std::string_view_literals;

constexpr int kMaxSide = 65500;  // Pillow refuses more

int read_u16(const uint8_t* data) { return data[0] << 8 | data[1]; }

// The codes must fit their lengths and leave the code of all ones free, which the scanner relies on to meet markers.
bool is_valid(const HuffmanSpec& spec, int max_symbol) {
  if (!spec.data) return false;
  int used = 0;
  for (int length = 1; length <= 16; ++length) used += spec.data[length - 1] << (16 - length);
  return used < 1 << 16 && std::all_of(spec.data + 16, spec.data + spec.size, [&](int s) { return s <= max_symbol; });
}

}  // namespace

struct Parser::Segment {
  const uint8_t* data;
  int size;

  bool starts_with(std::string_view tag) const {
    return static_cast<size_t>(size) >= tag.size() && std::memcmp(data, tag.data(), tag.size()) == 0;
  }
  void skip(int count) {
    data += count;
    size -= count;
  }
};

Parser::Parser(const uint8_t* file, size_t size, Frame& frame) : file_(file), size_(size), frame_(frame) {
  frame = {};
  read_huffman_tables({kTypicalTables, sizeof kTypicalTables});
}

Status Parser::read_start() {
  if (size_ < 3 || file_[0] != 0xFF || file_[1] != kStartOfImage || file_[2] != 0xFF) return Status::kOtherFormat;
  const Status status = read_on(2);
  frame_.is_ycbcr = is_ycbcr();
  return status == Status::kOk && scan_.count == 0 ? Status::kCorrupt : status;
}

Status Parser::read_on(size_t at) {
  scan_ = {};
  while (true) {
    if (at < size_ && file_[at] != 0xFF) return Status::kCorrupt;
    while (at < size_ && file_[at] == 0xFF) ++at;
    if (at < size_ && file_[at] == kEndOfImage) return Status::kOk;
    if (size_ - at < 3) return Status::kTruncated;
    const int marker = file_[at++];
    const int length = read_u16(file_ + at);
    const bool has_length = marker >= kBaselineFrame && (marker < kRestart0 || marker > kEndOfImage);
    if (!has_length || length < 2) return Status::kCorrupt;
    if (size_ - at < static_cast<size_t>(length)) return Status::kTruncated;
    const Status status = read(marker, {file_ + at + 2, length - 2});
    at += length;
    if (status != Status::kOk || marker == kStartOfScan) {
      frame_.scan_offset = at;
      return status;
    }
  }
}

Status Parser::read(int marker, Segment segment) {
  switch (marker) {
    case kBaselineFrame:
    case kExtendedFrame:
    case kProgressiveFrame:
      frame_.is_progressive = marker == kProgressiveFrame;
      return read_size(segment);
    case kHuffmanTables:
      return read_huffman_tables(segment);
    case kQuantTables:
      return read_quant_tables(segment);
    case kStartOfScan:
      return read_scan(segment);
    case kRestartInterval:
      if (segment.size != 2) return Status::kCorrupt;
      frame_.restart_interval = read_u16(segment.data);
      return Status::kOk;
    case kApp0:
      has_jfif_ |= segment.size >= 14 && segment.starts_with("JFIF\0"sv);
      return Status::kOk;
    case kApp14:
      if (segment.size >= 12 && segment.starts_with("Adobe")) adobe_transform_ = segment.data[11];
      return Status::kOk;
    default:
      return marker == kComment || (marker >= kApp0 && marker <= kApp15) ? Status::kOk : Status::kUnsupported;
  }
}

Status Parser::read_size(Segment segment) {
  if (frame_.components != 0 || segment.size < 6) return Status::kCorrupt;
  frame_.height = read_u16(segment.data + 1);
  frame_.width = read_u16(segment.data + 3);
  const int count = segment.data[5];
  if (segment.size != 6 + 3 * count) return Status::kCorrupt;
  if (segment.data[0] != 8 || count == 0 || count == 2 || count > kMaxComponents) return Status::kUnsupported;
  if (std::min(frame_.width, frame_.height) == 0 || std::max(frame_.width, frame_.height) > kMaxSide) {
    return Status::kUnsupported;
  }
  frame_.components = count;
  frame_.colours = frame_.channels = std::min(count, 3);
  frame_.largest_shrink = 8;
  for (int c = 0; c < count; ++c) {
    const uint8_t* fields = segment.data + 6 + 3 * c;
    const int across = fields[1] >> 4, down = fields[1] & 15;
    if (across < 1 || across > 4 || down < 1 || down > 4 || fields[2] >= kTableSlots) return Status::kCorrupt;
    if (std::count(ids_, ids_ + c, fields[0])) return Status::kUnsupported;
    ids_[c] = fields[0];
    quant_slots_[c] = fields[2];
    // A lone component has one block in each MCU, whatever it declares.
    frame_.component[c].across = count == 1 ? 1 : across;
    frame_.component[c].down = count == 1 ? 1 : down;
  }
  return lay_out_mcus();
}

Status Parser::lay_out_mcus() {
  for (int c = 0; c < frame_.components; ++c) {
    Component& component = frame_.component[c];
    component.first_block = frame_.blocks_per_mcu;
    frame_.blocks_per_mcu += component.blocks();
    frame_.max_across = std::max(frame_.max_across, component.across);
    frame_.max_down = std::max(frame_.max_down, component.down);
  }
  for (const Component& component : frame_.component) {
    if (frame_.max_across % component.across || frame_.max_down % component.down) return Status::kUnsupported;
  }
  frame_.mcus_across = shrunk(frame_.width, 8 * frame_.max_across);
  frame_.mcus_down = shrunk(frame_.height, 8 * frame_.max_down);
  // Each block has a code for its DC coefficient and, unless it is progressive, one for its end. Blocks that only
  // fill an MCU may be left out.
  frame_.least_bytes = uint64_t{2u - frame_.is_progressive} * (frame_.mcus_across - 1) * (frame_.mcus_down - 1) *
                       frame_.blocks_per_mcu / 8;
  return frame_.blocks_per_mcu <= kMaxBlocksPerMcu ? Status::kOk : Status::kUnsupported;
}

Status Parser::read_huffman_tables(Segment segment) {
  while (segment.size > 0) {
    if (segment.size < 17) return Status::kCorrupt;
    const int is_ac = segment.data[0] >> 4, slot = segment.data[0] & 15;
    const int symbols = std::accumulate(segment.data + 1, segment.data + 17, 0);
    if (is_ac > 1 || slot >= kTableSlots || symbols > 256 || segment.size < 17 + symbols) return Status::kCorrupt;
    (is_ac ? ac_ : dc_)[slot] = {segment.data + 1, 16 + symbols};
    segment.skip(17 + symbols);
  }
  return Status::kOk;
}

Status Parser::read_quant_tables(Segment segment) {
  while (segment.size > 0) {
    const int wide = segment.data[0] >> 4, slot = segment.data[0] & 15;
    const int size = wide ? 129 : 65;
    if (wide > 1 || slot >= kTableSlots || segment.size < size) return Status::kCorrupt;
    quant_[slot] = {segment.data + 1, wide == 1};
    segment.skip(size);
  }
  return Status::kOk;
}

Status Parser::read_scan(Segment segment) {
  if (frame_.components == 0 || segment.size < 1 || segment.size != 4 + 2 * segment.data[0]) return Status::kCorrupt;
  const uint8_t* const band = segment.data + segment.size - 3;
  Scan& scan = scan_ = {segment.data[0], {}, band[0], band[1], band[2] >> 4, band[2] & 15};
  if (frame_.is_progressive) {
    // T.81 G.1.1.1: DC and AC are kept apart, AC is of one component, and a refinement adds one bit.
    const bool is_band =
        scan.first == 0 ? scan.last == 0 : scan.first <= scan.last && scan.last < 64 && scan.count == 1;
    const bool is_bit = scan.low_bit <= 13 && (scan.known_bit == 0 || scan.known_bit == scan.low_bit + 1);
    if (scan.count < 1 || scan.count > frame_.components || !is_band || !is_bit) return Status::kCorrupt;
  } else if (scan.count != frame_.components || scan.first != 0 || scan.last != 63 || band[2] != 0) {
    return Status::kUnsupported;
  }
  segment.skip(1);
  for (int i = 0, c = 0; i < scan.count; ++i, ++c, segment.skip(2)) {
    while (c < frame_.components && ids_[c] != segment.data[0]) ++c;
    const int dc = segment.data[1] >> 4, ac = segment.data[1] & 15;
    if (c == frame_.components || dc >= kTableSlots || ac >= kTableSlots) return Status::kUnsupported;
    scan.components[i] = c;
    Component& component = frame_.component[c];
    if (!component.quant.data) component.quant = quant_[quant_slots_[c]];  // the one at its first scan stays
    component.dc = dc_[dc];
    component.ac = ac_[ac];
    if (const Status status = check_tables(component); status != Status::kOk) return status;
  }
  return Status::kOk;
}

Status Parser::check_tables(const Component& component) const {
  const bool has_dc = scan_.first > 0 || scan_.known_bit > 0 || is_valid(component.dc, 15);
  const bool has_ac = scan_.last == 0 || is_valid(component.ac, 255);
  return component.quant.data && has_dc && has_ac ? Status::kOk : Status::kCorrupt;
}

bool Parser::is_ycbcr() const {
  if (frame_.components != 3) return frame_.components == 4 && adobe_transform_ > 0;
  if (has_jfif_) return true;
  return adobe_transform_ >= 0 ? adobe_transform_ > 0 : std::memcmp(ids_, "RGB", 3) != 0;
}

}  // namespace pixelpipe::jpeg
