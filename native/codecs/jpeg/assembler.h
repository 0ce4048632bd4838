// Follows the tokens from block to block, and builds only the blocks that the painter needs.
#pragma once

#include "codecs/jpeg/painter.h"
#include "codecs/jpeg/scanner.h"

namespace pixelpipe::jpeg {

class Assembler {
 public:
  // It tells `points` of those that it passes.
  void start(const Frame& frame, const Span& span, Painter& painter, SeekPoints& points);

  // Returns false if the data is corrupt.
  bool add(const Piece& piece);

  bool done() const { return batch_row_ == span_.mcus.bottom(); }
  // Blocks yet to be started, up to the last that is needed and up to the end of the span.
  int blocks_wanted() const { return end_ - started_; }
  int blocks_left() const { return span_.last * frame_->blocks_per_mcu - started_; }

 private:
  int number_of(int row, int column) const { return row * span_.mcus.width + column - span_.mcus.left; }
  void note_positions(const Piece& piece, int first_block);
  bool check_events(const Piece& piece, int first_block);
  // Accounts for the DC differences of the MCUs before `mcu`, and with `blocks` stores their coefficients there.
  bool predict(int mcu, int16_t* blocks);
  bool finish_batch();
  void begin_batch(int row, int column);

  // The batch: MCUs of one row that are built together. It follows one block that takes stray writes.
  alignas(64) int16_t blocks_[(1 + kMaxBlocks) * kBlockSize];
  int batch_row_ = 0, batch_column_ = 0, batch_mcus_ = 0, batch_tokens_ = 0;

  uint16_t starts_[Lanes::kCapacity + kTokenSlack];  // the tokens at which the piece's blocks start
  // DC differences that are not yet accounted for, from MCU `predicted_` on, start at `next_difference_`.
  int16_t differences_[kMaxBlocks + kMaxBlocksPerMcu + Lanes::kCapacity + kTokenSlack];
  const int16_t* next_difference_ = nullptr;
  int predicted_ = 0;
  Predictors predictors_ = {};

  const Frame* frame_ = nullptr;
  Painter* painter_ = nullptr;
  SeekPoints* points_ = nullptr;
  Span span_ = {};
  int interval_mcus_ = 0;  // after which predictors start again: a restart interval, or a row of an excerpt
  int interval_ = 0;       // the restart interval that the tokens have reached
  int started_ = 0;        // blocks whose first token has come
  int end_ = 0;            // the block after the last that is needed
};

}  // namespace pixelpipe::jpeg
