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
constexpr int kTableSlots = 4;

int read_u16(const uint8_t* data) { return data[0] << 8 | data[1]; }

struct Segment {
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

// The codes must fit their lengths and leave the code of all ones free, which the scanner relies on to meet markers.
bool is_valid(const HuffmanSpec& spec, int max_symbol) {
  int used = 0;
  for (int length = 1; length <= 16; ++length) used += spec.data[length - 1] << (16 - length);
  return used < 1 << 16 && std::all_of(spec.data + 16, spec.data + spec.size, [&](int s) { return s <= max_symbol; });
}

class Parser {
 public:
  explicit Parser(Frame& frame) : frame_(frame) { read_huffman_tables({kTypicalTables, sizeof kTypicalTables}); }

  Status read(int marker, Segment segment) {
    switch (marker) {
      case kBaselineFrame:
      case kExtendedFrame:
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
      case kComment:
        return Status::kOk;
      default:
        if (marker < kApp0 || marker > kApp15) return Status::kUnsupported;
        read_application(marker, segment);
        return Status::kOk;
    }
  }

 private:
  void read_application(int marker, Segment segment) {
    if (marker == kApp0 && segment.size >= 14 && segment.starts_with("JFIF\0"sv)) has_jfif_ = true;
    if (marker == kApp14 && segment.size >= 12 && segment.starts_with("Adobe")) adobe_transform_ = segment.data[11];
  }

  Status read_size(Segment segment) {
    if (frame_.components != 0 || segment.size < 6) return Status::kCorrupt;
    frame_.height = read_u16(segment.data + 1);
    frame_.width = read_u16(segment.data + 3);
    const int count = segment.data[5];
    if (segment.size != 6 + 3 * count) return Status::kCorrupt;
    if (segment.data[0] != 8 || (count != 1 && count != 3)) return Status::kUnsupported;
    if (std::min(frame_.width, frame_.height) == 0 || std::max(frame_.width, frame_.height) > kMaxSide) {
      return Status::kUnsupported;
    }
    frame_.components = frame_.colours = frame_.channels = count;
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

  Status lay_out_mcus() {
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
    // Each block has a code for its DC coefficient and one for its end.
    frame_.least_bytes = uint64_t{2} * frame_.mcus() * frame_.blocks_per_mcu / 8;
    return frame_.blocks_per_mcu <= kMaxBlocksPerMcu ? Status::kOk : Status::kUnsupported;
  }

  Status read_huffman_tables(Segment segment) {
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

  Status read_quant_tables(Segment segment) {
    while (segment.size > 0) {
      const int wide = segment.data[0] >> 4, slot = segment.data[0] & 15;
      const int size = wide ? 129 : 65;
      if (wide > 1 || slot >= kTableSlots || segment.size < size) return Status::kCorrupt;
      quant_[slot] = {segment.data + 1, wide == 1};
      segment.skip(size);
    }
    return Status::kOk;
  }

  Status read_scan(Segment segment) {
    if (frame_.components == 0 || segment.size < 1 || segment.size != 4 + 2 * segment.data[0]) return Status::kCorrupt;
    if (segment.data[0] != frame_.components) return Status::kUnsupported;
    segment.skip(1);
    for (int c = 0; c < frame_.components; ++c, segment.skip(2)) {
      const int dc = segment.data[1] >> 4, ac = segment.data[1] & 15;
      if (segment.data[0] != ids_[c] || dc >= kTableSlots || ac >= kTableSlots) return Status::kUnsupported;
      Component& component = frame_.component[c];
      component.quant = quant_[quant_slots_[c]];
      component.dc = dc_[dc];
      component.ac = ac_[ac];
      if (!component.dc.data || !component.ac.data) return Status::kCorrupt;
      if (!component.quant.data || !is_valid(component.dc, 15) || !is_valid(component.ac, 255)) return Status::kCorrupt;
    }
    frame_.is_ycbcr = frame_.components == 3 && !is_rgb();
    const bool has_every_coefficient = segment.data[0] == 0 && segment.data[1] == 63 && segment.data[2] == 0;
    return has_every_coefficient ? Status::kOk : Status::kUnsupported;
  }

  bool is_rgb() const {
    if (has_jfif_) return false;
    if (adobe_transform_ >= 0) return adobe_transform_ == 0;
    return std::memcmp(ids_, "RGB", 3) == 0;
  }

  Frame& frame_;
  HuffmanSpec dc_[kTableSlots], ac_[kTableSlots];
  QuantSpec quant_[kTableSlots];
  uint8_t ids_[kMaxComponents] = {};
  uint8_t quant_slots_[kMaxComponents] = {};
  bool has_jfif_ = false;
  int adobe_transform_ = -1;
};

}  // namespace

Status read_frame(const uint8_t* data, size_t size, Frame& frame) {
  frame = {};
  if (size < 3 || data[0] != 0xFF || data[1] != kStartOfImage || data[2] != 0xFF) return Status::kOtherFormat;
  Parser parser(frame);
  for (size_t at = 2;;) {
    if (at < size && data[at] != 0xFF) return Status::kCorrupt;
    while (at < size && data[at] == 0xFF) ++at;
    if (size - at < 3) return Status::kTruncated;
    const int marker = data[at++];
    const int length = read_u16(data + at);
    const bool has_length = marker >= kBaselineFrame && (marker < kRestart0 || marker > kEndOfImage);
    if (!has_length || length < 2) return Status::kCorrupt;
    if (size - at < static_cast<size_t>(length)) return Status::kTruncated;
    const Status status = parser.read(marker, {data + at + 2, length - 2});
    at += length;
    if (status != Status::kOk || marker == kStartOfScan) {
      frame.scan_offset = at;
      return status;
    }
  }
}

}  // namespace pixelpipe::jpeg
