#include "codecs/jpeg/scanner.h"

#include <algorithm>

namespace pixelpipe::jpeg {
namespace {

constexpr int kTokensPerLane = 5600;  // more would spill the logs from the cache; fewer would waste more on overlaps
constexpr size_t kMinLaneBytes = 128;
constexpr size_t kOverlapBytes = 64;  // in which most lanes fall into step
constexpr int kMaxBitsPerToken = 12;  // on average, even for noise
constexpr int kBurst = 16 * Lanes::kGroup;
static_assert(Lanes::kCapacity % kBurst == 0);

}  // namespace

void Scanner::start(const Frame& frame, const Bitstream& stream, const Span& span, bool locates) {
  lanes_.prepare(frame, stream, locates);
  span_end_ = span.to / 8;
  cursor_ = {span.from, lanes_.initial_state()};
  // A first guess, which each round corrects.
  const double bits_per_block =
      static_cast<double>(span.to - span.from) / (span.last - span.first) / frame.blocks_per_mcu;
  bits_per_token_ = std::min(8.0, 2 + bits_per_block / 4);
  active_ = lane_ = 0;
}

void Scanner::run_round(int blocks_wanted, int blocks_left) {
  // The bytes that are probably still wanted are shared evenly among rounds, and a round's among its lanes.
  const size_t first = cursor_.position / 8;
  const size_t left = span_end_ - std::min(first, span_end_);
  const double wanted = static_cast<double>(left) * blocks_wanted / std::max(blocks_left, 1);
  const double rounds = 1 + static_cast<int>(wanted / (Lanes::kCount * kTokensPerLane * bits_per_token_ / 8));
  const size_t span = std::min(std::max<size_t>(wanted / rounds / Lanes::kCount, kMinLaneBytes), left / Lanes::kCount);

  lane_ = token_ = 0;
  lanes_.start(0, cursor_);
  if (span < kMinLaneBytes / 2) {
    active_ = 1;
    lanes_.run_one(0, kBurst);
    return;
  }
  active_ = Lanes::kCount;
  for (int lane = 1; lane < active_; ++lane)
    lanes_.start(lane, {uint64_t{first + lane * span} * 8, lanes_.initial_state()});
  while (lanes_.length(0) < Lanes::kCapacity) {
    int64_t bits_to_go = 0;
    for (int lane = 0; lane + 1 < active_; ++lane) {
      const uint64_t goal = uint64_t{first + (lane + 1) * span + kOverlapBytes} * 8;
      bits_to_go = std::max(bits_to_go, static_cast<int64_t>(goal - lanes_.end(lane).position));
    }
    if (bits_to_go == 0) break;
    const int64_t bursts = 1 + bits_to_go / (kMaxBitsPerToken * kBurst);
    lanes_.run_all(std::min<int64_t>(bursts * kBurst, Lanes::kCapacity - lanes_.length(0)));
  }
  bits_per_token_ = std::min<double>(kMaxBitsPerToken,
                                     static_cast<double>(lanes_.end(0).position - cursor_.position) / lanes_.length(0));
}

void Scanner::hand_over() {
  const int lane = lane_;
  for (++lane_; lane_ < active_; ++lane_) {
    Lanes::Search search = lanes_.begin_search(lane_);
    while (lanes_.end(lane).position <= lanes_.end(lane_).position) {
      token_ = lanes_.find(lane_, lanes_.end(lane), search);
      if (token_ >= 0) return;
      if (lanes_.length(lane) == Lanes::kCapacity) break;
      lanes_.run_one(lane, kBurst);
    }
  }
  cursor_ = lanes_.end(lane);
}

Piece Scanner::next(int blocks_wanted, int blocks_left) {
  if (lane_ == active_) run_round(blocks_wanted, blocks_left);
  const int lane = lane_, first = token_;
  hand_over();
  const Event* const events = lanes_.events(lane).data();
  const Event* const end = events + lanes_.events(lane).size();
  return {lanes_.tokens(lane).slice(first, lanes_.length(lane)),
          std::partition_point(events, end, [&](const Event& event) { return event.token < first; }),
          end,
          first,
          &lanes_,
          lane};
}

}  // namespace pixelpipe::jpeg
