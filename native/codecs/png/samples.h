// Turns unfiltered rows into the region's pixels, as Pillow converts them.
#pragma once

#include "codecs/png/chunks.h"
#include "codecs/png/unfilter.h"
#include "common/scratch.h"

namespace pixelpipe::png {

class Samples {
 public:
  // `layout` must last until the last row is written. Returns false if the request is left to Pillow.
  bool start(const Layout& layout, const codecs::Request& request);

  // Says where the next rows go, and from which of their pixels on.
  void aim(const Plane* planes, int left) {
    planes_ = planes, left_ = left, width_ = planes->width / pixel_bytes(content_);
  }

  // Writes row `y` of the band to row `to` of the planes. Returns false if the file is left to Pillow.
  bool write(const Band& band, int y, int to);

  // Whether the rows so far, of 16 bits, all fit in 14.
  bool are_dim() const { return layout_->depth == 16 && content_ < Content::kIds && !high_bits_; }

 private:
  void fill_tables();
  const uint8_t* unpack(const uint8_t* row);
  bool look_up(const uint8_t* indices, int to) const;
  void write_deep(const Band& band, int y, int to) const;
  void write_alpha(const Band& band, int y, int to) const;

  const Layout* layout_ = nullptr;
  const Plane* planes_ = nullptr;
  Content content_ = Content::kColour;
  int left_ = 0, width_ = 0;
  uint8_t high_bits_ = 0;
  int entries_ = 0;  // in each table; 0 if samples are used as they are
  uint8_t tables_[4][256];
  Scratch<uint8_t> unpacked_;
};

}  // namespace pixelpipe::png
