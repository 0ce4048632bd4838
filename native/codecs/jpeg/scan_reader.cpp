#include "codecs/jpeg/scan_reader.h"

#include <algorithm>

#include "codecs/jpeg/bitstream.h"
#include "codecs/jpeg/block.h"

namespace pixelpipe::jpeg {
namespace {

constexpr int kMaxMagnitudeBits = 14;  // with a sign, and a carry from refining, it fits 16 bits

// T.81 F.2.2.1.
PP_INLINE int extend(int number, int size) {
  const int mask = (1 << size) - 1;
  return number - (mask & (number - 1 - (mask >> 1)) >> 31);
}

// The set bit of `mask` that has `rank` others below it, or 0.
template <bool kDeposit>
PP_INLINE uint64_t select(uint64_t mask, int rank) {
#if PP_X86
  if constexpr (kDeposit) {
    asm("pdep %0, %1, %0" : "+r"(mask) : "r"(uint64_t{1} << rank));
    return mask;
  }
#endif
  // Most runs are short, and these take no branch.
  for (int i = 0; i < 3; ++i) mask &= mask - (rank > i);
  for (; rank > 3; --rank) mask &= mask - 1;
  return mask & -mask;
}

}  // namespace

// Loading bits takes as long as looking them up. So a look-up uses what is left of the load before.
class ScanReader::Bits {
 public:
  static constexpr int kMostAtOnce = 41;

  PP_INLINE Bits(const uint8_t* data, uint64_t position) : data_(data), position_(position) {
    ahead_ = window_ = load();
  }

  PP_INLINE uint64_t position() const { return position_; }
  // At least 16 bits.
  PP_INLINE uint64_t ahead() const { return ahead_; }

  // Passes `count` bits, up to kMostAtOnce, and returns them.
  PP_INLINE uint64_t take(int count) {
    const uint64_t taken = window_ >> 1 >> (63 - count);
    ahead_ = window_ << count;
    position_ += count;
    window_ = load();
    return taken;
  }
  // Up to 63.
  PP_INLINE uint64_t take_many(int count) {
    if (__builtin_expect(count <= kMostAtOnce, true)) return take(count);
    const uint64_t high = take(count - 32);
    return high << 32 | take(32);
  }
  PP_INLINE int take_number(Symbol symbol) { return take(symbol.bits) & ((1 << symbol.size) - 1); }

 private:
  PP_INLINE uint64_t load() const { return load_bits(data_ + position_ / 8) << position_ % 8; }

  const uint8_t* data_;
  uint64_t position_, window_, ahead_;
};

ScanReader::Symbol ScanReader::symbol_for(int length, int symbol) const {
  const uint8_t run = symbol >> 4, size = symbol & 15;
  const int most = scan_->known_bit ? 1 : kMaxMagnitudeBits - scan_->low_bit;
  if (length == 0 || size > most) return {1, 0, 0, Symbol::kBad};
  if (scan_->first > 0 && size == 0 && run < 15) return {static_cast<uint8_t>(length + run), run, 0, Symbol::kEnd};
  return {static_cast<uint8_t>(length + size), size, run, 0};
}

void ScanReader::start(const Scans& scans, const StoredScan& scan) {
  scan_ = &scan;
  data_ = scans.data();
  bound_ = &scans.bounds()[scan.first_interval];
  position_ = *bound_;
  next_row_ = units_left_ = 0;
  if (scan.first == 0 && scan.known_bit) return;  // plain bits
  if (codes_.size() < static_cast<size_t>(scan.count)) codes_.resize(scan.count);
  for (int i = 0; i < scan.count; ++i) {
    codes_[i].huffman.assign(scan.codes[i], scan.first == 0);
    Symbol* out = codes_[i].table;
    codes_[i].huffman.for_each(kWindow, [&](int length, int, int symbol) {
      out = std::fill_n(out, 1 << (kWindow - length), symbol_for(length, symbol));
    });
    std::fill(out, std::end(codes_[i].table), Symbol{});
  }
}

PP_INLINE ScanReader::Symbol ScanReader::next_symbol(const Code& code, const Bits& bits) const {
  const Symbol& listed = code.table[bits.ahead() >> (64 - kWindow)];
  if (__builtin_expect(listed.bits != 0, true)) return {listed.bits, listed.size, listed.run, listed.kind};
  const auto [length, symbol] = code.huffman.find(bits.ahead());
  return symbol_for(length, symbol);
}

bool ScanReader::restart() {
  if (*bound_ - position_ >= 8) return false;
  position_ = *bound_++;
  units_left_ = scan_->interval;
  ended_ = 0;
  std::fill_n(predictors_, kMaxComponents, 0);
  return true;
}

PP_INLINE bool ScanReader::read_dc(const BlockRows* rows, int y, int x, int end) {
  const StoredScan& scan = *scan_;
  struct Part {
    int16_t* blocks;
    const uint32_t* places;
    int step, component;
  } parts[kMaxBlocksPerMcu];  // the blocks of a unit
  int count = 0;
  for (int i = 0; i < scan.count; ++i) {
    const BlockRows& own = rows[scan.components[i]];
    const int across = scan.count > 1 ? own.across : 1, down = scan.count > 1 ? own.down : 1;
    for (int block = 0; block < across * down; ++block) {
      const int row = y + block / across;
      parts[count++] = {own.blocks + row * own.across * kBlockSize, own.places + block % across, across, i};
    }
  }

  Bits bits(data_, position_);
  const int unit = 1 << scan.low_bit, limit = 1 << (kMaxMagnitudeBits - scan.low_bit);
  for (; x < end && bits.position() <= *bound_; ++x) {
    const int refinements = scan.known_bit ? bits.take(count) : 0;
    for (int i = 0; i < count; ++i) {
      const Part& part = parts[i];
      int16_t& coefficient = part.blocks[part.places[x * part.step]];
      if (scan.known_bit) {
        coefficient |= (refinements >> (count - 1 - i) & 1) * unit;
        continue;
      }
      const Symbol symbol = next_symbol(codes_[part.component], bits);
      const int value = predictors_[part.component] += extend(bits.take_number(symbol), symbol.size);
      if (symbol.kind || std::abs(value) >= limit) return false;
      coefficient = value * unit;
    }
  }
  position_ = bits.position();
  return true;
}

template <bool kKeep>
PP_INLINE bool ScanReader::read_ac(const BlockRows& rows, int y, int x, int end) {
  const int last = scan_->last, unit = 1 << scan_->low_bit;
  const Code& code = codes_[0];
  int16_t* const blocks = rows.blocks + y * rows.across * kBlockSize;
  uint64_t* const masks = rows.masks + y * rows.columns;
  Bits bits(data_, position_);
  for (x += ended_; x < end; ++x) {
    if (bits.position() > *bound_) return false;
    int16_t* const block = blocks + rows.places[x];
    uint64_t& block_mask = masks[x];
    uint64_t mask = block_mask;
    int k = scan_->first;
    do {
      const Symbol symbol = next_symbol(code, bits);
      const int number = bits.take_number(symbol);
      if (symbol.kind) {
        if (symbol.kind == Symbol::kBad) return false;
        x += (1 << symbol.size) + number - 1;
        break;
      }
      k += symbol.run;
      if (kKeep) block[kSlots[k & 63]] = extend(number, symbol.size) * unit;
      mask |= uint64_t{symbol.size != 0} << (k & 63);
    } while (k++ < last);
    if (k > last + 1) return false;
    block_mask = mask;
  }
  ended_ = x - end;
  position_ = bits.position();
  return true;
}

// A run counts only the coefficients that are still 0. Each of the others that it passes has a bit of correction.
template <bool kKeep, bool kDeposit>
PP_INLINE bool ScanReader::refine_ac(const BlockRows& rows, int y, int x, int end) {
  const int first = scan_->first, last = scan_->last, unit = 1 << scan_->low_bit;
  const uint64_t band = ~uint64_t{0} << first & ~uint64_t{0} >> (63 - last);
  const Code& code = codes_[0];
  int16_t* const blocks = rows.blocks + y * rows.across * kBlockSize;
  uint64_t* const masks = rows.masks + y * rows.columns;
  Bits bits(data_, position_);
  int ended = ended_;
  for (; x < end; ++x) {
    if (bits.position() > *bound_) return false;
    int16_t* const block = blocks + rows.places[x];
    const uint64_t known = masks[x] & band;
    uint64_t zeros = known ^ band, added = 0, corrections = 0;
    int k = first;
    while (!ended && k <= last) {
      const Symbol symbol = next_symbol(code, bits);
      if (symbol.kind) {
        if (symbol.kind == Symbol::kBad) return false;
        ended = (1 << symbol.size) + bits.take_number(symbol);
        break;
      }
      const uint64_t target = select<kDeposit>(zeros, symbol.run);
      if (!target) return false;
      const int to = __builtin_ctzll(target), passed = to - k - symbol.run;
      // The code, the sign and the corrections are taken together where they fit.
      const bool fits = symbol.bits + passed <= Bits::kMostAtOnce;
      uint64_t taken = bits.take(__builtin_expect(fits, true) ? symbol.bits + passed : symbol.bits);
      if (__builtin_expect(!fits, false)) taken = taken << passed | bits.take_many(passed);
      corrections = corrections << passed | (taken & ((uint64_t{1} << passed) - 1));
      if (kKeep) block[kSlots[to]] = (2 * static_cast<int>(taken >> passed & 1) - 1) * (unit & -symbol.size);
      added |= target & -uint64_t{symbol.size};
      zeros &= -target << 1;
      k = to + 1;
    }
    if (ended) {
      const int passed = __builtin_popcountll(known >> k);
      corrections = corrections << passed | bits.take_many(passed);
      --ended;
    }
    masks[x] |= added;
    for (uint64_t left = known; kKeep && corrections; corrections >>= 1) {
      const int highest = 63 - __builtin_clzll(left);
      int16_t& coefficient = block[kSlots[highest]];
      coefficient += (coefficient >> 15 | 1) * (unit & -static_cast<int>(corrections & 1));
      left ^= uint64_t{1} << highest;
    }
  }
  ended_ = ended;
  position_ = bits.position();
  return true;
}

template <bool kDeposit>
PP_INLINE bool ScanReader::read_units(const BlockRows* rows, int y, int x, int end) {
  if (scan_->first == 0) return read_dc(rows, y, x, end);
  const BlockRows& own = rows[scan_->components[0]];
  for (int stop; x < end; x = stop) {
    const bool keep = x >= own.first_needed && x < own.end_needed;
    stop = std::min(end, keep ? own.end_needed : x < own.first_needed ? own.first_needed : end);
    if (scan_->known_bit) {
      if (!(keep ? refine_ac<true, kDeposit>(own, y, x, stop) : refine_ac<false, kDeposit>(own, y, x, stop)))
        return false;
    } else if (!(keep ? read_ac<true>(own, y, x, stop) : read_ac<false>(own, y, x, stop))) {
      return false;
    }
  }
  return true;
}

template <bool kDeposit>
PP_INLINE bool ScanReader::read_rows(const BlockRows* rows) {
  const StoredScan& scan = *scan_;
  const BlockRows& own = rows[scan.components[0]];
  for (int y = 0; y < (scan.count > 1 ? 1 : own.down) && next_row_ < scan.down; ++y, ++next_row_) {
    for (int x = 0, end; x < scan.across; x = end) {
      if (units_left_ == 0 && !restart()) return false;
      end = x + std::min(scan.across - x, units_left_);
      units_left_ -= end - x;
      if (!read_units<kDeposit>(rows, y, x, end) || position_ > *bound_) return false;
    }
  }
  return true;
}

#if PP_X86
PP_TARGET_AVX2 bool ScanReader::read_with_bmi(const BlockRows* rows, bool deposit) {
  return deposit ? read_rows<true>(rows) : read_rows<false>(rows);
}
#endif

bool ScanReader::read(const BlockRows* rows) {
#if PP_X86
  // Zen 1 and 2 take hundreds of cycles over a deposit.
  if (cpu_level() >= Level::kAvx2) return read_with_bmi(rows, !__builtin_cpu_is("amdfam17h"));
#endif
  return read_rows<false>(rows);
}

}  // namespace pixelpipe::jpeg
