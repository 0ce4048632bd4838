// What every decoder offers: a look at the header, and then one region of the image. docs/decoders.md describes them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "common/plane.h"

namespace pixelpipe::codecs {

// Anything but kOk means that the file is Pillow's to decode, or to refuse.
enum class Status {
  kOk,
  kDim,  // decoded, but 16-bit samples that all fit in 14 bits have come out dark, which the caller may refuse
  kOtherFormat,
  kUnsupported,  // valid, perhaps, but of a kind that is not decoded here
  kTruncated,    // the file ends before its end marker
  kCorrupt,      // bad structure, checksums or codes, or data on which decoders disagree
  kBadRequest,   // the region, the shrink or the planes do not fit the image
};

const char* status_name(Status status);

enum class Format { kJpeg, kPng };

// What to decode.
enum class Content {
  kColour,          // grey, or R, G and B
  kColourAndAlpha,  // the same and one plane more, which is 255 where the file has no alpha
  kIds,             // the integers that a mask stores, a plane for each byte, the highest first
  kSamples,  // all 16 bits of each channel that the file stores, so a row of a plane has two bytes for each pixel
};

struct Header {
  Format format = Format::kJpeg;
  int width = 0;
  int height = 0;
  int colours = 0;        // 1 or 3
  int channels = 0;       // of the image as stored: 1 (grey), 2 (grey and alpha), 3 (RGB) or 4 (RGBA)
  int id_bytes = 1;       // 1 or 2
  int deep_channels = 0;  // that kSamples gives, or 0 if the file has no more than 8 bits
  int largest_shrink = 1;
  uint64_t least_bytes = 0;  // no shorter file can hold so many pixels

  int planes(Content content) const {
    if (content == Content::kSamples) return deep_channels;
    return content == Content::kIds ? id_bytes : colours + (content == Content::kColourAndAlpha);
  }
};

inline int pixel_bytes(Content content) { return content == Content::kSamples ? 2 : 1; }

// The length of a side when decoded at 1/shrink.
inline int shrunk(int side, int shrink) { return (side + shrink - 1) / shrink; }

class SeekTable;

struct Request {
  Rect region;     // in shrunk pixels; not empty, and inside the image
  int shrink = 1;  // 1, 2, 4 or 8, up to Header::largest_shrink
  Content content = Content::kColour;
  SeekTable* seek_table = nullptr;  // changes no result
};

// Whether the request is valid for this image, and each of its planes has the region's size.
bool fits(const Header& header, const Request& request, const Plane* planes);

// Keeps its buffers and tables from one image to the next, but no result depends on an earlier image.
// Use one per thread.
class Codec {
 public:
  virtual ~Codec() = default;

  // Reads what describes the image, allocating nothing. `header` is complete only after kOk.
  // It may be given the start of a file: kTruncated says that more of it is needed.
  virtual Status probe(const uint8_t* data, size_t size, Header& header) const = 0;

  // Writes Header::planes(request.content) planes, with the bytes that Pillow gives for that region.
  // Nothing outside the file is read and nothing outside the planes is written, so neither needs padding.
  // After a failure the planes hold unspecified bytes. Throws only std::bad_alloc.
  virtual Status decode(const uint8_t* data, size_t size, const Request& request, const Plane* planes) = 0;
};

}  // namespace pixelpipe::codecs
