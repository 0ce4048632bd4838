#include "codecs/jpeg/lanes.h"

#include <algorithm>

namespace pixelpipe::jpeg {
namespace {

constexpr uint32_t kWholeBytes = kConsumedMask & ~7;

PP_INLINE uint64_t rotate_left(uint64_t bits, uint32_t count) { return bits << (count & 63) | bits >> (-count & 63); }

// Stops the compiler from moving work or memory accesses past this point, which would cost registers that the loop
// lacks.
PP_INLINE void pin(uint32_t& value) { asm volatile("" : "+r"(value) : : "memory"); }

// One look-up. Returns the entry.
template <bool kBmi>
PP_INLINE uint32_t advance(const HuffmanTables& tables, uint32_t& state, uint64_t& bits) {
  size_t node = node_of(state);
#if PP_X86
  // Compilers would spend three instructions on this, two of them on the critical path.
  if constexpr (kBmi) asm("bextr %2, %1, %k0" : "=r"(node) : "r"(state), "r"(kNodeBits << 8 | kIndexShift) : "cc");
#endif
  state += tables.wrap[node];
  pin(state);
  const uint32_t entry = tables.table[node].look_up(bits);
  state += entry;
  bits = rotate_left(bits, entry);
  return entry;
}

}  // namespace

void Lanes::prepare(const Frame& frame, const Bitstream& stream, bool locates) {
  tables_.build(frame);
  stream_ = &stream;
  locates_ = locates;
}

void Lanes::start(int lane, const Cursor& cursor) {
  origins_[lane] = cursor.position;
  bytes_[lane] = stream_->data() + cursor.position / 8;
  states_[lane][kLead - 1] = (cursor.state & ~kConsumedMask) | cursor.position % 8;
  lengths_[lane] = 0;
  events_[lane].clear();
}

Cursor Lanes::end(int lane) const {
  const uint32_t state = states_[lane][kLead + lengths_[lane] - 1];
  return {static_cast<uint64_t>(bytes_[lane] - stream_->data()) * 8 + (state & kConsumedMask), state};
}

uint64_t Lanes::position_before(int lane, int token) const {
  if (token == 0) return origins_[lane];
  const uint32_t* const states = states_[lane] + kLead;
  const int group = (token - 1) / kGroup * kGroup;
  const uint64_t origin = origins_[lane] / 8;
  const uint16_t advanced = addresses_[lane][group] - reinterpret_cast<uintptr_t>(stream_->data() + origin);
  const uint64_t loaded = (origin + advanced) * 8;
  if ((states[group] & kConsumedMask) != kCareful) return loaded + (states[token - 1] & kConsumedMask);
  Cursor cursor = {loaded + states[group - 1] % 8, states[group - 1]};
  for (int passed = group; passed < token; ++passed) step(cursor, passed, nullptr);
  return cursor.position;
}

// Decodes one token of any kind, and returns the last bits consumed.
uint16_t Lanes::step(Cursor& cursor, int token, std::vector<Event>* events) const {
  while (true) {
    const uint32_t node = node_of(cursor.state);
    const uint32_t state = (cursor.state & ~kConsumedMask) + tables_.wrap[node];
    const uint64_t bits = stream_->bits_at(cursor.position);
    uint32_t entry = tables_.table[node].look_up(bits);
    if (entry == 0) entry = tables_.decode(state, bits);
    if (entry == 0) {
      const std::vector<size_t>& fences = stream_->fences();
      const auto fence = std::partition_point(fences.begin(), fences.end(), [&](size_t start) {
        return (start + Bitstream::kFenceBytes) * 8 <= cursor.position;
      });
      if (fence != fences.end() && *fence * 8 < cursor.position + 8) {
        const Event::Kind kind = cursor.position > *fence * 8 ? Event::kOverrun : Event::kFence;
        if (events) events->push_back({token, kind, static_cast<int>(fence - fences.begin())});
        cursor.position = (*fence + Bitstream::kFenceBytes) * 8;
        cursor.state = cursor.state >> kSizeShift << kSizeShift | initial_state();
        continue;
      }
      // A lane that has not yet fallen into step meets bad codes in a good file, so it carries on.
      if (events) events->push_back({token, Event::kBadCode, 0});
      entry = kEndOfBlock | 1;
    }
    cursor.position += entry & kConsumedMask;
    cursor.state = state + (entry & ~kConsumedMask);
    return rotate_left(bits, entry);
  }
}

// bytes_[lane] must hold the whole bytes of the state before `from`.
__attribute__((noinline)) void Lanes::run_carefully(int lane, int from, int to) {
  uint32_t* const states = states_[lane] + kLead;
  Cursor cursor = {static_cast<uint64_t>(bytes_[lane] - stream_->data()) * 8 + states[from - 1] % 8, states[from - 1]};
  if (locates_) addresses_[lane][from] = reinterpret_cast<uintptr_t>(bytes_[lane]);
  for (int token = from; token < to; ++token) {
    bits_[lane][token] = step(cursor, token, &events_[lane]);
    states[token] = cursor.state | kCareful;
  }
  states[to - 1] = cursor.state | cursor.position % 8;
  bytes_[lane] = stream_->data() + cursor.position / 8;
}

template <int kLanes, bool kLocates, bool kBmi>
PP_INLINE void Lanes::run(int first_lane, int count) {
  if (kLanes == kCount) first_lane = 0;  // as it must be; saying so frees a register
  size_t token = lengths_[first_lane];
  const size_t end = token + count;
  uint32_t state[kLanes];
  uint64_t bits[kLanes];
  while (token < end) {
#pragma GCC unroll 8
    for (int i = 0; i < kLanes; ++i) state[i] = states_[first_lane + i][kLead + token - 1];
    // An entry of 0 leaves its lane where it is, so only the last look-ups of a group need a test. No other entry has
    // more than four zeros at its low end, so their product is 0 only if one of them is.
    uint32_t product;
    do {
#pragma GCC unroll 8
      for (int i = 0; i < kLanes; ++i) {
        const uint8_t* const bytes = bytes_[first_lane + i] += (state[i] & kWholeBytes) / 8;
        if (kLocates) addresses_[first_lane + i][token] = reinterpret_cast<uintptr_t>(bytes);
        state[i] &= ~kWholeBytes;
        pin(state[i]);
        bits[i] = load_bits(bytes) << (state[i] & 63);
      }
#pragma GCC unroll 8
      for (int turn = 0; turn < kGroup; ++turn) {
#pragma GCC unroll 8
        for (int i = 0; i < kLanes; ++i) {
          const uint32_t entry = advance<kBmi>(tables_, state[i], bits[i]);
          states_[first_lane + i][kLead + token + turn] = state[i];
          bits_[first_lane + i][token + turn] = bits[i];
          if (turn == kGroup - 1) product = i ? product * entry : entry, pin(product);
        }
      }
      token += kGroup;
    } while (product != 0 && token < end);
    unsigned stalled = 0;
#pragma GCC unroll 8
    for (int i = 0; i < kLanes; ++i) {
      const uint32_t* const states = states_[first_lane + i] + kLead + token;
      stalled |= (((states[-1] ^ states[-2]) & kConsumedMask) == 0) << i;
    }
    for (; stalled; stalled &= stalled - 1) run_carefully(first_lane + __builtin_ctz(stalled), token - kGroup, token);
  }
  std::fill_n(lengths_ + first_lane, kLanes, end);
}

template <int kLanes, bool kLocates>
void Lanes::run_portable(int first_lane, int count) {
  if (cpu_level() > Level::kPlain) return run<kLanes, kLocates, false>(first_lane, count);
  for (int lane = first_lane; lane < first_lane + kLanes; ++lane) {
    for (int &token = lengths_[lane], end = token + count; token < end; token += kGroup) {
      run_carefully(lane, token, token + kGroup);
    }
  }
}

#if PP_X86
template <int kLanes, bool kLocates>
PP_TARGET_AVX2 void Lanes::run_bmi(int first_lane, int count) {
  run<kLanes, kLocates, true>(first_lane, count);
}
#endif

template <int kLanes, bool kLocates>
void Lanes::dispatch(int first_lane, int count) {
#if PP_X86
  if (cpu_level() >= Level::kAvx2) return run_bmi<kLanes, kLocates>(first_lane, count);
#endif
  run_portable<kLanes, kLocates>(first_lane, count);
}

void Lanes::run_all(int count) { locates_ ? dispatch<kCount, true>(0, count) : dispatch<kCount, false>(0, count); }
void Lanes::run_one(int lane, int count) { dispatch<1, true>(lane, count); }

int Lanes::find(int lane, const Cursor& target, Search& search) const {
  const uint32_t* const states = states_[lane] + kLead;
  for (; search.token < lengths_[lane] && search.position < target.position; search.token += kGroup) {
    Cursor cursor = {search.position, states[search.token - 1]};
    const uint64_t after = search.position / 8 * 8 + (states[search.token + kGroup - 1] & kConsumedMask);
    if ((states[search.token] & kConsumedMask) != kCareful && after < target.position) {
      search.position = after;
      continue;
    }
    for (int token = search.token; token < search.token + kGroup; ++token) {
      step(cursor, token, nullptr);
      if (cursor.position < target.position) continue;
      return cursor.position == target.position && node_of(cursor.state) == node_of(target.state) ? token + 1 : -1;
    }
    search.position = cursor.position;
  }
  return -1;
}

}  // namespace pixelpipe::jpeg
