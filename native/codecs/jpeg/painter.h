// Turns blocks into the region's pixels, one row of MCUs at a time, so that the samples never leave the cache.
#pragma once

#include "codecs/jpeg/kernels.h"
#include "codecs/jpeg/markers.h"
#include "common/scratch.h"

namespace pixelpipe::jpeg {

class Painter {
 public:
  // `frame` and `planes` must last until the last row is finished.
  void start(const Frame& frame, const Rect& region, int shrink, const Plane* planes);

  // The MCUs that the region depends on.
  const Rect& mcus() const { return mcus_; }
  // Whether DC coefficients are not enough.
  bool needs_ac() const { return needs_ac_; }
  bool needs_ac(int component) const { return channels_[component].side > 1; }

  // Takes `count` MCUs of a row, in at most kMaxBlocks blocks. They must come from left to right. Returns false if a
  // coefficient is out of range.
  bool add_blocks(const int16_t* blocks, int row, int column, int count, bool mostly_flat);
  // Writes the rows of pixels that this row of MCUs completes.
  void finish_row(int row);

 private:
  // One component's samples.
  struct Channel {
    alignas(64) int16_t quant[kBlockSize];
    uint16_t numbers[kMaxBlocks + 4];  // of the blocks along the top of consecutive MCUs
    int side;                          // samples along a block, once it is reduced
    int stretch_x, stretch_y;          // pixels to a sample
    bool smooth_x, smooth_y;           // whether pixels are interpolated, rather than repeated
    int width, height;                 // in samples
    Rect blocks;                       // that the region depends on
    Scratch<uint8_t> strip;            // the latest rows of those blocks, as a ring
    int strip_rows;
    ptrdiff_t stride;
    Scratch<uint8_t> line;  // one row, stretched

    // Starts at the left of `blocks`.
    uint8_t* row(int y) const;
  };

  void prepare(Channel& channel, const Component& component, int shrink);
  bool transform(const Channel& channel, const BlockRow& blocks, int x, int y);
  void extend_edges(const Channel& channel, int from, int to) const;
  // The channel's value at each of the region's pixels in row y.
  const uint8_t* stretch(const Channel& channel, int y) const;

  Channel channels_[kMaxComponents];
  const Kernels* kernels_ = nullptr;
  const Frame* frame_ = nullptr;
  const Plane* planes_ = nullptr;
  Rect region_, mcus_;
  int mcu_height_ = 0;  // in pixels
  int lag_ = 0;         // rows of pixels that wait for the next row of MCUs
  int next_row_ = 0;
  bool needs_ac_ = false;
  bool reduces_exactly_ = false;  // as Pillow does, rather than by averaging, which is faster
  Scratch<uint8_t> unreduced_;
};

}  // namespace pixelpipe::jpeg
