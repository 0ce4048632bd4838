// The scans of a progressive JPEG (T.81 annex G): what each holds, and its data with the stuffed bytes removed.
#pragma once

#include <vector>

#include "codecs/jpeg/markers.h"
#include "common/scratch.h"

namespace pixelpipe::jpeg {

struct StoredScan : Scan {
  HuffmanSpec codes[kMaxComponents];  // for each of its components
  int across, down;                   // its units: MCUs or, if it has one component, that one's blocks
  int interval;                       // units from one restart to the next
  size_t first_interval;              // in Scans::bounds
};

class Scans {
 public:
  // Encoders write 6 to 18. Each costs a pass over the image, however short it is.
  static constexpr size_t kMaxCount = 100;
  // Readable after the last scan: more than one unit can take.
  static constexpr size_t kSlack = 512;

  // Goes on from where `parser` has read the start of the file, and checks that the scans fit together.
  Status load(const uint8_t* file, size_t size, Parser& parser, const Frame& frame);

  const std::vector<StoredScan>& list() const { return list_; }
  const uint8_t* data() const { return bytes_.data(); }
  // Where each restart interval of each scan starts, in bits, and where the last one ends.
  const std::vector<uint64_t>& bounds() const { return bounds_; }

 private:
  StoredScan describe(const Scan& scan, const Frame& frame) const;
  // Moves `in` on to the marker after the scan.
  Status copy(const StoredScan& scan, const uint8_t*& in, const uint8_t* end);

  std::vector<StoredScan> list_;
  Scratch<uint8_t> bytes_;
  std::vector<uint64_t> bounds_;
};

}  // namespace pixelpipe::jpeg
