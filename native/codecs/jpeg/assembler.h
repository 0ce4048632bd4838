// Follows the tokens from block to block, and builds only the blocks that the painter needs.
#pragma once

#include "codecs/jpeg/painter.h"
#include "codecs/jpeg/scanner.h"

namespace pixelpipe::jpeg {

class Assembler {
 public:
  // Returns the restart interval from which it needs tokens.
  int start(const Frame& frame, Painter& painter);

  // Returns false if the data is corrupt.
  bool add(const Piece& piece);

  bool done() const { return batch_row_ == painter_->mcus().bottom(); }
  // Blocks yet to be started, up to the last that is needed and up to the end of the image.
  int blocks_wanted() const { return end_ - started_; }
  int blocks_left() const { return frame_->mcus() * frame_->blocks_per_mcu - started_; }

 private:
  bool check_events(const Piece& piece, int first_block);
  // Accounts for the DC differences of the MCUs before `mcu`, and with `blocks` stores their coefficients there.
  bool predict(int mcu, int16_t* blocks);
  bool finish_batch();
  void begin_batch(int row, int column);

  // The batch: MCUs of one row that are built together. It follows one block that takes stray writes.
  alignas(64) int16_t blocks_[(1 + Painter::kMaxBlocks) * kBlockSize];
  int batch_row_ = 0, batch_column_ = 0, batch_mcus_ = 0, batch_tokens_ = 0;

  uint16_t starts_[Lanes::kCapacity + kTokenSlack];  // the tokens at which the piece's blocks start
  // DC differences that are not yet accounted for, from MCU `predicted_` on, start at `next_difference_`.
  int16_t differences_[Painter::kMaxBlocks + kMaxBlocksPerMcu + Lanes::kCapacity + kTokenSlack];
  const int16_t* next_difference_ = nullptr;
  int predicted_ = 0;
  int predictors_[kMaxComponents] = {};

  const Frame* frame_ = nullptr;
  Painter* painter_ = nullptr;
  int interval_mcus_ = 0;
  int interval_ = 0;  // the restart interval that the tokens have reached
  int started_ = 0;   // blocks whose first token has come
  int end_ = 0;       // the block after the last that is needed
};

}  // namespace pixelpipe::jpeg
