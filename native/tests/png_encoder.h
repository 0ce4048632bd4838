// Writes PNGs of random samples under random filters. They are not compressed, so that they can be read without zlib,
// which the emulated machine lacks.
#pragma once

#include <string>

#include "codecs/png/chunks.h"
#include "tests/pictures.h"

namespace pixelpipe::testing {

struct PngSpec {
  int width = 17;
  int height = 11;
  int type = png::kRgb;
  int depth = 8;
  bool interlaced = false;
  bool transparent = false;  // whether it has a tRNS chunk, if its type allows one
  int chunk_size = 8192;
  int filter = -1;  // of every row; -1 for any
};

struct Png {
  PngSpec spec;
  std::vector<std::vector<int>> samples;  // a plane for each
  Bytes palette, transparency;
  Bytes file;

  // Worked out from the samples, without reading the file.
  Picture picture(codecs::Content content) const;
};

Png encode(const PngSpec& spec, Random& random);
PngSpec random_png_spec(int max_side, Random& random);
// Of stored blocks.
Bytes zlib_stream(const Bytes& data);
Bytes chunk(const std::string& type, const Bytes& data);

// Has the true checksums, and inflates only stored blocks.
const png::Library& storing_library();

}  // namespace pixelpipe::testing
