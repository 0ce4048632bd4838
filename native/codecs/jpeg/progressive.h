// Feeds the painter from a progressive JPEG. All scans move down the image together, a row of MCUs at a time, so the
// coefficients stay in the cache, memory grows only with the width, and every scan stops at the region's last row.
#pragma once

#include "codecs/jpeg/painter.h"
#include "codecs/jpeg/scan_reader.h"

namespace pixelpipe::jpeg {

class Progressive {
 public:
  // Returns false if the data is corrupt.
  bool paint(const Frame& frame, const Scans& scans, Painter& painter);

 private:
  void lay_out(const Frame& frame);
  // Keeps the coefficients of these MCUs of each row from now on.
  void keep(const Frame& frame, int first, int count);
  bool paint_row(const Frame& frame, int row, Painter& painter);

  std::vector<ScanReader> readers_;
  BlockRows rows_[kMaxComponents];
  Scratch<int16_t> blocks_;  // one MCU that takes what is not kept, and then those that are
  Scratch<uint32_t> places_[kMaxComponents];
  Scratch<uint64_t> masks_;
};

}  // namespace pixelpipe::jpeg
