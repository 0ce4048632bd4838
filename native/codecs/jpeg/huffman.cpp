#include "codecs/jpeg/huffman.h"

#include <algorithm>

namespace pixelpipe::jpeg {
namespace {

constexpr int kSixteenZeros = 0xF0;
constexpr int kMaxFirstSize = 6;  // what the entry's field holds
// Longer runs seldom leave room for a second code, and would make `pairs` stop further from the end of the block.
constexpr int kMaxFirstRun = 3;
// An escape adds this to the place in the MCU, and the entry after it takes it away. The few files with more blocks
// than that in an MCU go without.
constexpr int kEscapedPlaces = 8;
constexpr uint32_t kEscape = kEscapedPlaces << kPlaceShift;

// Tables are filled from their start, so many entries at a time. What is written too far is then written over.
constexpr int kStride = 8;

PP_INLINE uint8_t* repeat(uint32_t entry, int count, uint8_t* out) {
  int i = 0;
  do {
    for (int half = 0; half < kStride; half += 4) store(out + 4 * (i + half), U32x4{} + entry);
  } while ((i += kStride) < count);
  return out + 4 * count;
}

// What each value of the last `spare` bits of the window adds to an entry is at [1 << spare, 2 << spare).
using Followers = uint32_t[1 << kMaxWindow];

void fill_followers(const HuffmanCode& ac, Followers& followers) {
  std::fill(std::begin(followers), std::end(followers), 0);
  ac.for_each(kMaxWindow - 1, [&](int length, int code, int symbol) {
    const int run = symbol >> 4, size = symbol & 15;
    if (run == 15) return;  // too far for the entry's field
    const uint32_t entry = ac.entry(length, symbol) | (size ? (run + 1) << kGapShift : 0);
    for (int spare = std::max(length, kMaxWindow + length + size - kMaxEntryBits); spare < kMaxWindow; ++spare) {
      std::fill_n(followers + (1 << spare) + (code << (spare - length)), 1 << (spare - length), entry);
    }
  });
}

// With `followers`, small coefficients become the first of a pair.
void fill_table(const HuffmanCode& huffman, bool is_dc, const uint32_t* __restrict followers, Table table) {
  const int window = table.window();
  uint8_t* __restrict out = table.entries();
  uint8_t* const end = out + (4 << window);
  huffman.for_each(window, [&](int length, int, int symbol) {
    const int run = symbol >> 4, size = symbol & 15, spare = window - length - size;
    if (!followers || spare < 1 || size > kMaxFirstSize || run > kMaxFirstRun || (size == 0 && !is_dc)) {
      out = repeat(length + size <= kMaxEntryBits ? huffman.entry(length, symbol) : 0, 1 << (window - length), out);
      return;
    }
    const int mask = (1 << size) - 1, count = 1 << spare;
    for (int magnitude = 0; magnitude <= mask; ++magnitude) {
      const uint32_t value = magnitude > mask / 2 ? magnitude : magnitude - mask;
      const uint32_t first = value << kFirstShift | (run + 1) << kIndexShift | (length + size);
      int i = 0;
      do {
        for (int at = i; at < i + kStride; at += 4) store(out + 4 * at, first + load<U32x4>(followers + count + at));
      } while ((i += kStride) < count);
      out += 4 * count;
    }
  });
  std::fill(out, end, 0);
}

}  // namespace

void HuffmanCode::assign(const HuffmanSpec& spec, bool is_dc) {
  std::copy_n(spec.data, spec.size, spec_);
  spec_size_ = spec.size;
  is_dc_ = is_dc;
  for (int length = 1, symbol = 16; length <= 16; ++length) {
    const int first = 2 * limit_[length - 1];
    symbol_offset_[length] = symbol - first;
    limit_[length] = first + spec_[length - 1];
    padded_limit_[length - 1] = limit_[length] << (16 - length);
    symbol += spec_[length - 1];
  }
}

bool HuffmanCode::is(const HuffmanSpec& spec) const {
  return std::equal(spec_, spec_ + spec_size_, spec.data, spec.data + spec.size);
}

uint32_t HuffmanCode::entry(int length, int symbol) const {
  const int run = symbol >> 4, size = symbol & 15;
  if (size == 0 && !is_dc_ && symbol != kSixteenZeros) return kEndOfBlock | length;
  return size << kSizeShift | (run + 1) << kIndexShift | (length + size);
}

HuffmanCode::Found HuffmanCode::find(uint64_t bits) const {
  const uint16_t next = bits >> 48;
  // Counting the limits that it passes takes no branch.
  const I16x8 passed = -(load<U16x8>(padded_limit_) <= next) - (load<U16x8>(padded_limit_ + 8) <= next);
  const auto halves = load<std::array<uint64_t, 2>>(&passed);
  const int length = 1 + ((halves[0] + halves[1]) * 0x0001000100010001 >> 48);
  return length > 16 ? Found{} : Found{length, spec_[(next >> (16 - length)) + symbol_offset_[length]]};
}

void HuffmanTables::Set::build(const Component& component, bool with_escapes) {
  if (dc.is(component.dc) && ac.is(component.ac) && has_escapes == with_escapes) return;
  dc.assign(component.dc, true);
  ac.assign(component.ac, false);
  Followers followers;
  fill_followers(ac, followers);
  fill_table(dc, true, followers, start.table());
  fill_table(ac, false, followers, pairs.table());
  fill_table(ac, false, nullptr, singles.table());
  has_escapes = with_escapes;
  if (has_escapes) add_escapes();
}

void HuffmanTables::Set::add_escapes() {
  constexpr int kOnes = (1 << kEscapeBits) - 1;
  uint8_t* const last = pairs.table().entries() + (4 << kMaxWindow);
  for (uint8_t* at = last - (4 << (kMaxWindow - kEscapeBits)); at < last; at += 4) {
    if (load<uint32_t>(at) == 0) store<uint32_t>(at, kEscape | kEscapeBits);
  }
  uint8_t* out = rest.table().entries();
  uint8_t* const end = out + (4 << rest.table().window());
  ac.for_each(16, [&](int length, int code, int symbol) {
    const int more = length - kEscapeBits;
    if (more < 1 || code >> more != kOnes) return;
    out = repeat(more + (symbol & 15) <= kMaxEntryBits ? ac.entry(more, symbol) - kEscape : 0, 1 << (16 - length), out);
  });
  std::fill(out, end, 0);
}

void HuffmanTables::build(const Frame& frame) {
  std::array<uint8_t, kMaxBlocksPerMcu> set_of_block = {};
  const bool with_escapes = frame.blocks_per_mcu <= kEscapedPlaces;
  int sets = 0;
  for (int c = 0; c < frame.components; ++c) {
    const Component& component = frame.component[c];
    int set = 0;
    while (set < sets && !(sets_[set].dc.is(component.dc) && sets_[set].ac.is(component.ac))) ++set;
    if (set == sets) sets_[sets++].build(component, with_escapes);
    std::fill_n(set_of_block.begin() + component.first_block, component.blocks(), set);
  }
  // Where all blocks are coded alike, a lane could never learn its place in the MCU, and has no need to.
  const int period = sets == 1 ? 1 : frame.blocks_per_mcu;
  if (period != period_ || set_of_block != set_of_block_) link(set_of_block, period);
}

void HuffmanTables::link(const std::array<uint8_t, kMaxBlocksPerMcu>& set_of_block, int period) {
  set_of_block_ = set_of_block;
  period_ = period;
  for (int place = 0; place < period; ++place) {
    const int next = (place + 1) % period;
    Set& set = sets_[set_of_block[place]];
    for (int k = 0, node = place * 128; k < 128; ++k, ++node) {
      wrap[node] = k < 64 ? 0 : static_cast<uint32_t>(next * 128 - node) << kIndexShift;
      if (k >= 64) {
        table[node] = sets_[set_of_block[next]].start.table();
      } else {
        table[node] = k == 0 ? set.start.table() : k + kMaxFirstRun < 63 ? set.pairs.table() : set.singles.table();
      }
      if (period > kEscapedPlaces) continue;
      // Only a bad code ends a block without ending its escape.
      wrap[node + node_of(kEscape)] = k < 64 ? 0 : wrap[node] - kEscape;
      table[node + node_of(kEscape)] = k < 64 ? set.rest.table() : table[node];
    }
  }
}

uint32_t HuffmanTables::decode(uint32_t state, uint64_t bits) const {
  const bool is_escaped = place_of(state) >= period_;
  const uint32_t escape = is_escaped ? kEscape : 0;
  const int passed = is_escaped ? kEscapeBits : 0;
  const Set& set = sets_[set_of_block_[place_of(state - escape)]];
  const HuffmanCode& code = index_of(state) == 0 ? set.dc : set.ac;
  const auto [length, symbol] = code.find(~(~bits >> passed));
  return length ? code.entry(length - passed, symbol) - escape : 0;
}

}  // namespace pixelpipe::jpeg
