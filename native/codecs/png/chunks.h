// The chunks of a PNG file (ISO 15948 clauses 5 and 11), apart from the content of IDAT.
#pragma once

#include <string_view>

#include "codecs/codec.h"
#include "codecs/png/inflate.h"

namespace pixelpipe::png {

using codecs::Content;
using codecs::Status;

inline uint32_t read_u32(const uint8_t* data) {
  return uint32_t{data[0]} << 24 | data[1] << 16 | data[2] << 8 | data[3];
}

// A length, a type, the data and a checksum. All of it must lie inside the file.
struct Chunk {
  static constexpr size_t kOverhead = 12;

  const uint8_t* start;

  size_t size() const { return read_u32(start); }
  std::string_view type() const { return {reinterpret_cast<const char*>(start + 4), 4}; }
  const uint8_t* data() const { return start + 8; }
  Chunk next() const { return {start + kOverhead + size()}; }
  bool is_intact(const Library& library) const {
    return library.crc32(0, start + 4, size() + 4) == read_u32(data() + size());
  }
};

enum ColourType { kGrey = 0, kRgb = 2, kIndexed = 3, kGreyAlpha = 4, kRgbAlpha = 6 };

// Points into the file, which must outlast it.
struct Layout : codecs::Header {
  int type = kGrey;
  int depth = 0;    // bits in a sample
  int samples = 0;  // in a pixel
  bool interlaced = false;
  Chunk palette = {}, transparency = {};  // `start` is null if there is none
  Chunk first_data = {};                  // the IDAT chunks run from here to one of another type
  uint32_t adler = 0;                     // their last four bytes

  // Filters work on units: pixels, or bytes where pixels are smaller.
  int unit_bytes() const { return depth < 8 ? 1 : samples * depth / 8; }
  int units(int pixels) const { return depth < 8 ? (pixels * depth + 7) / 8 : pixels; }
  // With the byte that names the row's filter.
  size_t row_bytes(int pixels) const { return 1 + static_cast<size_t>(units(pixels)) * unit_bytes(); }
};

// Needs the whole file, as an orientation may follow the pixels. Checks the checksum of every chunk but IDAT.
Status read_layout(const uint8_t* data, size_t size, const Library* library, Layout& layout);

}  // namespace pixelpipe::png
