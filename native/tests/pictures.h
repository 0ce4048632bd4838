// What the tests and the fuzzers of all codecs share.
#pragma once

#include <vector>

#include "codecs/codec.h"
#include "common/random.h"

namespace pixelpipe::testing {

using Bytes = std::vector<uint8_t>;

struct Picture {
  codecs::Status status = codecs::Status::kOk;  // kDim counts as kOk
  int width = 0;
  int height = 0;
  std::vector<Bytes> planes;  // each of the exact size, so that a sanitiser sees any write outside; none on failure

  Picture crop(const Rect& region) const;
  bool operator==(const Picture& other) const { return status == other.status && planes == other.planes; }
};

Picture decode(codecs::Codec& codec, const Bytes& file, const Rect& region, int shrink = 1,
               codecs::Content content = codecs::Content::kColour, codecs::SeekTable* seek_table = nullptr);
Picture decode_whole(codecs::Codec& codec, const Bytes& file, int shrink = 1,
                     codecs::Content content = codecs::Content::kColour);

Rect random_region(int width, int height, Random& random);

// For any bytes at all: every level gives the same status and pixels, and a region of an image that decodes is that
// part of the whole. Returns what was violated, or null. `status` is that of the whole image.
const char* find_inconsistency(codecs::Codec& codec, const Bytes& file, Random& random, codecs::Status& status);

// Decodes so many regions in turn, with a table of seek points and without, at random levels.
bool seek_points_change_a_result(codecs::Codec& codec, const Bytes& file, Random& random, int regions);

}  // namespace pixelpipe::testing
