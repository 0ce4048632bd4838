// Reads a region of an image that is stored as a grid of tiles or strips, raw or deflated, as in TIFF and .npy files.
// Python parses the file's header. Other compressions, and anything irregular, are left to it too.
#pragma once

#include <vector>

#include "pixels/steps.h"
#include "run/file.h"
#include "run/unpacker.h"

namespace pixelpipe::run {

struct Segments {
  enum Predictor { kNone = 1, kIntegers = 2, kFloats = 3 };  // TIFF's numbers

  char type = 'B';  // the struct module's letter
  bool is_big_endian = false;
  int width = 0, height = 0, bands = 0;
  int segment_width = 0, segment_height = 0, segment_bands = 0;
  bool is_tiled = false;  // whether the last segments have as many rows as the others
  bool is_deflated = false;
  int predictor = kNone;
  // By group of bands, then row, then column. A segment of no bytes holds `fill`.
  std::vector<int64_t> offsets, sizes;
  uint8_t fill[8] = {};

  // Throws std::invalid_argument unless it describes an image.
  void check() const;
  // How many pixels have to be decoded for a region.
  int64_t pixels_for(const Rect& region) const;
};

// The bytes that the offsets of segments count in: `size` bytes of memory or, if that is null, a slice of a file.
struct SegmentFile {
  const uint8_t* bytes = nullptr;
  size_t size = 0;
  const FileSlice* slice = nullptr;
  FileVersion version = {};  // of the file that was parsed
};

// Keeps its buffers from one image to the next. Use one per thread.
class SegmentReader {
 public:
  // Writes the region to `out`, as contiguous planes in this machine's byte order. Returns false if the file cannot be
  // read or has changed, or a segment is irregular or fails its checksum. Throws MachineFault and std::bad_alloc.
  bool read(const Segments& segments, const SegmentFile& stored, const Rect& region, uint8_t* out);

  void trim(size_t kept_bytes);

 private:
  class Input;
  struct Part;

  bool copy(Input& input, const Part& part);
  bool inflate(Input& input, const Part& part);
  void write(const Part& part, int y, uint8_t* samples);

  Unpacker unpacker_;
  Scratch<uint8_t> packed_, rows_, row_;
};

// Whether a file that starts so is of a format whose regions can be read apart.
bool has_segments(const uint8_t* start, size_t size);

}  // namespace pixelpipe::run
