// Turns the bit stream into tokens, several times faster than reading it from start to end would.
//
// Only the first lane starts at a known symbol. The others start further on, at a guess, and decode nonsense until they
// happen to fall into step with the true symbols, which Huffman codes soon do. Once a lane reaches a position and state
// that the next lane has also been in, the next lane's tokens are known to be true from there on. A lane that never
// falls into step costs time, but cannot change the result.
#pragma once

#include "codecs/jpeg/lanes.h"
#include "codecs/jpeg/seek_points.h"

namespace pixelpipe::jpeg {

// Consecutive true tokens, and the events among them.
struct Piece {
  Tokens tokens;
  const Event* events;
  const Event* events_end;
  int first_token;  // what the events call tokens[0]
  const Lanes* lanes;
  int lane;

  uint64_t position_before(int token) const { return lanes->position_before(lane, first_token + token); }
};

class Scanner {
 public:
  // `locates` says whether pieces will be asked for positions.
  void start(const Frame& frame, const Bitstream& stream, const Span& span, bool locates);

  // The next tokens, valid until the next call. The counts of blocks, still wanted and left in the span, only guide
  // how far it reads ahead. Must not be called again after a piece with the stream's last fence.
  Piece next(int blocks_wanted, int blocks_left);

 private:
  void run_round(int blocks_wanted, int blocks_left);
  // Extends the current lane until it joins a later one, and moves on to that; or ends the round.
  void hand_over();

  Lanes lanes_;
  size_t span_end_ = 0;  // in bytes
  Cursor cursor_ = {};   // where the next round starts
  double bits_per_token_ = 0;
  int active_ = 0;  // lanes in this round
  int lane_ = 0;    // the next piece is this lane's, from this token on
  int token_ = 0;
};

}  // namespace pixelpipe::jpeg
