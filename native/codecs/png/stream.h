// The bytes that the IDAT chunks inflate to. None is given out before the checksum of its chunk has been checked.
#pragma once

#include "codecs/png/chunks.h"
#include "common/scratch.h"

namespace pixelpipe::png {

class Stream {
 public:
  // With `whole`, it also adds up what it gives, for is_complete. Returns false if the data is corrupt.
  bool start(const Layout& layout, const Library& library, bool whole);

  // The next `count` bytes, up to Inflater::kLargestStep. Returns false if the data is corrupt or ends too soon.
  bool read(uint8_t* out, size_t count);

  // Whether the bytes so far have the checksum that ends the stream.
  bool is_complete() const { return adler_ == layout_->adler; }

 private:
  // Makes the next input ready; there is none after the last chunk. Returns false for a bad checksum.
  bool refill();

  const Layout* layout_ = nullptr;
  const Library* library_ = nullptr;
  std::unique_ptr<Inflater> inflater_;
  Scratch<uint8_t> joined_;
  Chunk next_ = {};
  const uint8_t *in_ = nullptr, *in_end_ = nullptr;
  bool whole_ = false;
  uint32_t adler_ = 1;
};

}  // namespace pixelpipe::png
