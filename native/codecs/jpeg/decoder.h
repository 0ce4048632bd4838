// Decodes a region of a baseline JPEG to the bytes that Pillow gives for it. docs/jpeg-core.md explains how.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "common/plane.h"

namespace pixelpipe::jpeg {

// Anything but kOk means that the file is Pillow's to decode, or to refuse.
enum class Status {
  kOk,
  kNotJpeg,
  kUnsupported,  // progressive, arithmetic, 12-bit, CMYK, several scans, unusual sampling
  kTruncated,    // the file ends before its end marker
  kCorrupt,      // bad markers, tables or codes, or coefficients on which decoders disagree
  kBadRequest,   // the region, the shrink or the planes do not fit the image
};

const char* status_name(Status status);

// A part of the file; `size` is 0 if there is none.
struct Extent {
  size_t offset = 0;
  size_t size = 0;
};

struct Header {
  int width = 0;
  int height = 0;
  int components = 0;  // 1 (grey) or 3 (colour)
  Extent exif;         // the first EXIF segment, from its TIFF header ("II" or "MM") on
  Extent xmp;          // the last XMP packet, where Pillow looks for an orientation if EXIF has none
};

// Reads up to the start of the compressed data, allocating nothing. `header` is complete only after kOk.
// The start of a file is enough: kTruncated says that more of it is needed.
Status read_header(const uint8_t* data, size_t size, Header& header);

// The length of a side when decoded at 1/shrink.
inline int shrunk(int side, int shrink) { return (side + shrink - 1) / shrink; }

// Keeps its buffers and tables from one image to the next, but no result depends on an earlier image.
// Use one per thread.
class Decoder {
 public:
  Decoder();
  ~Decoder();

  // Decodes `region` of the image at 1/shrink of its size (1, 2, 4 or 8). The region is in shrunk pixels, is not
  // empty and lies inside the image. `planes` are Header::components planes (grey, or R, G and B) of the region's size.
  // Nothing outside the file is read and nothing outside the planes is written, so neither needs padding.
  // After a failure the planes hold unspecified bytes. Throws only std::bad_alloc.
  Status decode(const uint8_t* data, size_t size, const Rect& region, int shrink, const Plane* planes);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace pixelpipe::jpeg
