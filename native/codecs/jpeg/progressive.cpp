#include "codecs/jpeg/progressive.h"

#include <algorithm>

namespace pixelpipe::jpeg {

void Progressive::lay_out(const Frame& frame) {
  uint64_t* const masks = masks_.reserve(frame.mcus_across * frame.blocks_per_mcu);
  for (int c = 0; c < frame.components; ++c) {
    const Component& component = frame.component[c];
    BlockRows& rows = rows_[c] = {component.across, component.down, frame.mcus_across * component.across};
    rows.masks = masks + frame.mcus_across * component.first_block;
    rows.places = places_[c].reserve(rows.columns);
    std::fill_n(places_[c].data(), rows.columns, 0);
  }
}

void Progressive::keep(const Frame& frame, int first, int count) {
  int16_t* const blocks = blocks_.reserve((1 + count) * frame.blocks_per_mcu * kBlockSize);
  for (int c = 0; c < frame.components; ++c) {
    BlockRows& rows = rows_[c];
    rows.blocks = blocks + frame.component[c].first_block * kBlockSize;
    rows.first_needed = first * rows.across;
    rows.end_needed = (first + count) * rows.across;
    uint32_t* place = places_[c].data() + rows.first_needed;
    for (int mcu = 1; mcu <= count; ++mcu) {
      for (int x = 0; x < rows.across; ++x) *place++ = (mcu * frame.blocks_per_mcu + x) * kBlockSize;
    }
  }
}

bool Progressive::paint_row(const Frame& frame, int row, Painter& painter) {
  const Rect& mcus = painter.mcus();
  const int batch = kMaxBlocks / frame.blocks_per_mcu / 2 * 2;  // the widest IDCT takes two at a time
  for (int done = 0; done < mcus.width; done += batch) {
    const int16_t* const blocks = blocks_.data() + (1 + done) * frame.blocks_per_mcu * kBlockSize;
    if (!painter.add_blocks(blocks, row, mcus.left + done, std::min(batch, mcus.width - done), false)) return false;
  }
  painter.finish_row(row);
  return true;
}

bool Progressive::paint(const Frame& frame, const Scans& scans, Painter& painter) {
  readers_.resize(std::max(readers_.size(), scans.list().size()));
  size_t count = 0;
  for (const StoredScan& scan : scans.list()) {
    if (scan.first == 0 || painter.needs_ac(scan.components[0])) readers_[count++].start(scans, scan);
  }
  lay_out(frame);
  keep(frame, 0, 0);
  const Rect& mcus = painter.mcus();
  const int per_mcu = frame.blocks_per_mcu * kBlockSize;
  for (int row = 0; row < mcus.bottom(); ++row) {
    if (row == mcus.top) keep(frame, mcus.left, mcus.width);
    if (row >= mcus.top) std::fill_n(blocks_.data() + per_mcu, mcus.width * per_mcu, 0);
    std::fill_n(masks_.data(), frame.mcus_across * frame.blocks_per_mcu, 0);
    for (size_t i = 0; i < count; ++i) {
      if (!readers_[i].read(rows_)) return false;
    }
    if (row >= mcus.top && !paint_row(frame, row, painter)) return false;
  }
  return true;
}

}  // namespace pixelpipe::jpeg
