// All the codecs as one.
#pragma once

#include <memory>
#include <vector>

#include "codecs/codec.h"

namespace pixelpipe::codecs {

// Hands each file to the codec that recognises it.
class Decoder final : public Codec {
 public:
  Decoder();

  Status probe(const uint8_t* data, size_t size, Header& header) const override;
  Status decode(const uint8_t* data, size_t size, const Request& request, const Plane* planes) override;

 private:
  std::vector<std::unique_ptr<Codec>> codecs_;
};

// Decoder::probe for any thread, given the first `size` bytes of a file of `file_size`. A file that is too short for
// the pixels that it claims is corrupt.
Status probe(const uint8_t* data, size_t size, size_t file_size, Header& header);

}  // namespace pixelpipe::codecs
