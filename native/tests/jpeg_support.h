// What the JPEG tests and the fuzzer share.
#pragma once

#include "codecs/jpeg/decoder.h"
#include "tests/jpeg_encoder.h"

namespace pixelpipe::testing {

struct Picture {
  jpeg::Status status = jpeg::Status::kOk;
  int width = 0;
  int height = 0;
  std::vector<Bytes> planes;  // each of the exact size, so that a sanitiser sees any write outside; none on failure

  Picture crop(const Rect& region) const;
  bool operator==(const Picture& other) const { return status == other.status && planes == other.planes; }
};

Picture decode(jpeg::Decoder& decoder, const Bytes& file, const Rect& region, int shrink = 1);
Picture decode_whole(jpeg::Decoder& decoder, const Bytes& file, int shrink = 1);

// The picture that the coefficients stand for, worked out pixel by pixel without reading the file.
Picture expected_picture(const Jpeg& jpeg, bool is_ycbcr = true);

Rect random_region(int width, int height, Random& random);

// For any bytes at all: every level gives the same status and pixels, and a region of an image that decodes is that
// part of the whole. Returns what was violated, or null. `status` is that of the whole image.
const char* find_inconsistency(jpeg::Decoder& decoder, const Bytes& file, Random& random, jpeg::Status& status);

}  // namespace pixelpipe::testing
