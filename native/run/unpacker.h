// Inflates whole zlib streams, such as a TIFF's tiles.
#pragma once

#include <memory>

#include "codecs/png/inflate.h"

namespace pixelpipe::run {

// Has the process use the libdeflate of a shared object, which is up to a third faster on whole streams than the PNG
// decoder's library. If `path` holds none, that library is used, and it returns false.
bool use_libdeflate(const char* path);

// Use one per thread.
class Unpacker {
 public:
  // Gives the number of bytes, or 0 if the stream is invalid, fails its checksum or needs more than `room`.
  // Neither size is over png::Inflater::kLargestStep.
  size_t unpack(const uint8_t* in, size_t size, uint8_t* out, size_t room);

 private:
  size_t unpack_in_steps(const uint8_t* in, size_t size, uint8_t* out, size_t room);

  std::unique_ptr<void, void (*)(void*)> decompressor_{nullptr, nullptr};
  const png::Library* library_ = nullptr;
  std::unique_ptr<png::Inflater> inflater_;
};

}  // namespace pixelpipe::run
