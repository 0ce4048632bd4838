// The Huffman decoder's inner loop: several places in one bit stream are decoded side by side, without a branch.
#pragma once

#include <vector>

#include "codecs/jpeg/bitstream.h"
#include "codecs/jpeg/huffman.h"

namespace pixelpipe::jpeg {

// Something other than a symbol, met just before a token.
struct Event {
  enum Kind {
    kFence,    // the end of `interval`
    kOverrun,  // the same, but the token before took some of the fence's bits
    kBadCode,
  };

  int token;
  Kind kind;
  int interval;
};

// A point from which decoding can go on.
struct Cursor {
  uint64_t position;  // in bits
  uint32_t state;
};

class Lanes {
 public:
  // A look-up is 9 instructions but waits 13 cycles for the last. A sixth lane spills x86's registers, and is slower.
  static constexpr int kCount = 5;
  static constexpr int kGroup = 3;        // look-ups for each load of bits
  static constexpr int kCapacity = 8064;  // tokens in a lane's log
  // How far a lane that starts inside the stream can read past its last fence.
  static constexpr size_t kMaxOverrun = 4 * kCapacity + 64;

  // With `locates`, it runs a little slower, and `position_before` works.
  void prepare(const Frame& frame, const Bitstream& stream, bool locates);
  uint32_t initial_state() const { return tables_.initial_state(); }

  void start(int lane, const Cursor& cursor);
  // Each logs `count` more tokens, a multiple of kGroup, within kCapacity. run_all needs logs of one length.
  void run_all(int count);
  void run_one(int lane, int count);

  int length(int lane) const { return lengths_[lane]; }
  Tokens tokens(int lane) const { return {states_[lane] + kLead, bits_[lane], lengths_[lane]}; }
  const std::vector<Event>& events(int lane) const { return events_[lane]; }
  Cursor end(int lane) const;
  // Where the token before this one ended. The lane must have covered less than 64 KiB.
  uint64_t position_before(int lane, int token) const;

  // Remembers how far `find` has looked.
  struct Search {
    uint64_t position;
    int token;
  };
  Search begin_search(int lane) const { return {origins_[lane], 0}; }
  // The number of tokens after which the lane was at `target`, or -1 if it never was. Targets must not go backwards.
  int find(int lane, const Cursor& target, Search& search) const;

 private:
  static constexpr int kLead = 16;  // room for the state before the first token
  // Odd multiples of a cache line keep the lanes out of each other's cache sets.
  static constexpr int kPitch = kCapacity + kTokenSlack + 96;
  // No token that starts a group consumes this much, so it marks the groups whose counts of bits are not to be used.
  static constexpr uint32_t kCareful = kConsumedMask;

  template <int kLanes, bool kLocates>
  void dispatch(int first_lane, int count);
  template <int kLanes, bool kLocates, bool kBmi>
  void run(int first_lane, int count);
  template <int kLanes, bool kLocates>
  void run_portable(int first_lane, int count);
#if PP_X86
  template <int kLanes, bool kLocates>
  PP_TARGET_AVX2 void run_bmi(int first_lane, int count);
#endif
  void run_carefully(int lane, int from, int to);
  uint16_t step(Cursor& cursor, int token, std::vector<Event>* events) const;

  const uint8_t* bytes_[kCount];  // where each lane last loaded bits
  HuffmanTables tables_;
  alignas(64) uint32_t states_[kCount][kLead + kPitch] = {};
  alignas(64) uint16_t bits_[kCount][kPitch] = {};
  // At the first token of each group, the low bits of the address that it loaded from.
  alignas(64) uint16_t addresses_[kCount][kPitch] = {};
  const Bitstream* stream_ = nullptr;
  bool locates_ = false;
  uint64_t origins_[kCount];
  int lengths_[kCount];
  std::vector<Event> events_[kCount];
};

}  // namespace pixelpipe::jpeg
