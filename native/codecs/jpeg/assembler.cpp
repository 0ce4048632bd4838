#include "codecs/jpeg/assembler.h"

#include <algorithm>

namespace pixelpipe::jpeg {
namespace {

// Adds up the differences of `count` MCUs of kLuma + 1 + 1 blocks, or of any layout if kLuma is 0.
template <int kLuma, bool kStore>
void accumulate(const Frame& frame, const int16_t* differences, int count, int* predictors, int16_t* blocks) {
  int sums[kMaxComponents] = {predictors[0], predictors[1], predictors[2], predictors[3]};
  const int components = kLuma ? 3 : frame.components;
  for (int mcu = 0; mcu < count; ++mcu) {
    for (int c = 0; c < components; ++c) {
      for (int i = 0; i < (!kLuma ? frame.component[c].blocks() : c ? 1 : kLuma); ++i) {
        sums[c] += *differences++;
        if (kStore) *blocks = static_cast<int16_t>(sums[c]), blocks += kBlockSize;
      }
    }
  }
  std::copy_n(sums, kMaxComponents, predictors);
}

template <bool kStore>
auto accumulator_for(const Frame& frame) {
  const int luma = frame.component[0].blocks();
  if (frame.components != 3 || frame.blocks_per_mcu != luma + 2) return accumulate<0, kStore>;
  return luma == 1   ? accumulate<1, kStore>
         : luma == 2 ? accumulate<2, kStore>
         : luma == 4 ? accumulate<4, kStore>
                     : accumulate<0, kStore>;
}

}  // namespace

void Assembler::start(const Frame& frame, const Span& span, Painter& painter, SeekPoints& points) {
  frame_ = &frame;
  painter_ = &painter;
  points_ = &points;
  span_ = span;
  interval_mcus_ = span.is_excerpt ? span.mcus.width : frame.interval_mcus();
  interval_ = span.first / interval_mcus_;
  predicted_ = span.first;
  predictors_ = span.predictors[0];
  started_ = predicted_ * frame.blocks_per_mcu;
  end_ = number_of(span.mcus.bottom() - 1, painter.mcus().right()) * frame.blocks_per_mcu;
  begin_batch(span.mcus.top, painter.mcus().left);
}

void Assembler::begin_batch(int row, int column) {
  batch_row_ = row;
  batch_column_ = column;
  batch_tokens_ = 0;
  // The widest IDCT takes two blocks at a time.
  batch_mcus_ = std::min(kMaxBlocks / frame_->blocks_per_mcu / 2 * 2, painter_->mcus().right() - column);
}

bool Assembler::finish_batch() {
  const int mcu = number_of(batch_row_, batch_column_);
  if (!predict(mcu, nullptr) || !predict(mcu + batch_mcus_, blocks_ + kBlockSize)) return false;
  const bool mostly_flat = batch_tokens_ < 2 * batch_mcus_ * frame_->blocks_per_mcu;
  if (!painter_->add_blocks(blocks_ + kBlockSize, batch_row_, batch_column_, batch_mcus_, mostly_flat)) return false;
  if (batch_column_ + batch_mcus_ < painter_->mcus().right()) {
    begin_batch(batch_row_, batch_column_ + batch_mcus_);
  } else {
    painter_->finish_row(batch_row_);
    begin_batch(batch_row_ + 1, painter_->mcus().left);
  }
  return true;
}

bool Assembler::predict(int mcu, int16_t* blocks) {
  const auto accumulate = blocks ? accumulator_for<true>(*frame_) : accumulator_for<false>(*frame_);
  while (predicted_ < mcu) {
    const int into_interval = predicted_ % interval_mcus_;
    if (into_interval == 0) {
      predictors_ = span_.is_excerpt ? span_.predictors[predicted_ / interval_mcus_ - span_.mcus.top] : Predictors{};
    }
    const int count = std::min(std::min(mcu, points_->next_unpredicted()) - predicted_, interval_mcus_ - into_interval);
    accumulate(*frame_, next_difference_, count, predictors_.data(), blocks);
    predicted_ += count;
    if (predicted_ == points_->next_unpredicted()) points_->note_predictors(predictors_);
    next_difference_ += count * frame_->blocks_per_mcu;
    if (blocks) blocks += count * frame_->blocks_per_mcu * kBlockSize;
    // Far beyond any picture's, and far enough from overflow for another piece.
    for (int predictor : predictors_) {
      if (std::abs(predictor) > 1 << 30) return false;
    }
  }
  return true;
}

// Each interval's fence must come just after its last MCU, and nothing else may happen in the blocks that are read.
bool Assembler::check_events(const Piece& piece, int first_block) {
  const auto next_fence = [&] {
    return (span_.is_excerpt ? span_.last : int64_t{interval_ + 1} * interval_mcus_) * frame_->blocks_per_mcu;
  };
  const uint16_t* const starts = starts_;
  const uint16_t* const starts_end = starts + (started_ - first_block);
  for (const Event* event = piece.events; event != piece.events_end; ++event) {
    const int token = event->token - piece.first_token;
    const uint16_t* const start = std::lower_bound(starts, starts_end, token);
    const int block = first_block + (start - starts);
    const bool between_blocks = start != starts_end && *start == token && event->kind != Event::kOverrun;
    if (block > end_ || (block == end_ && between_blocks)) break;
    if (!between_blocks || event->kind != Event::kFence || event->interval != interval_ || block != next_fence())
      return false;
    ++interval_;
  }
  return std::min(started_, end_) <= next_fence();
}

void Assembler::note_positions(const Piece& piece, int first_block) {
  while (true) {
    const int64_t block = int64_t{points_->next_unplaced()} * frame_->blocks_per_mcu;
    if (block >= started_ || block > end_) return;
    // A restart marker just after the last block has not been checked, and a point there would vouch for it.
    if (const int mcu = points_->next_unplaced(); block == end_ && mcu % interval_mcus_ == 0 && mcu < frame_->mcus())
      return;
    points_->note_position(piece.position_before(starts_[block - first_block]));
  }
}

bool Assembler::add(const Piece& piece) {
  const int per_mcu = frame_->blocks_per_mcu, first = started_;
  started_ += kernels().find_blocks(piece.tokens, starts_, differences_ + (first - predicted_ * per_mcu));
  next_difference_ = differences_;
  if (!check_events(piece, first)) return false;
  note_positions(piece, first);

  const auto token_of = [&](int block) {
    return block < first ? 0 : block < started_ ? starts_[block - first] : piece.tokens.count;
  };
  while (!done()) {
    const int mcu = number_of(batch_row_, batch_column_);
    const int begin = mcu * per_mcu, end = begin + batch_mcus_ * per_mcu;
    if (painter_->needs_ac()) {
      // The piece may take up a batch, and even a block, that the last one began.
      const int block = std::max(begin, token_of(first) == 0 ? first : first - 1);
      const Tokens tokens = piece.tokens.slice(token_of(begin), token_of(end));
      batch_tokens_ += tokens.count;
      if (tokens.count) kernels().scatter(tokens, 1 + block - begin, 1 + std::min(end, started_) - begin, blocks_);
    }
    if (end >= started_) {
      if (!predict(std::min(mcu, started_ / per_mcu), nullptr)) return false;
      std::memmove(differences_, next_difference_, (started_ - predicted_ * per_mcu) * sizeof(int16_t));
      break;
    }
    if (!finish_batch()) return false;
  }
  return true;
}

}  // namespace pixelpipe::jpeg
