// Decodes a region of a JPEG to the bytes that Pillow gives for it. docs/decoders.md explains how.
#pragma once

#include <memory>

#include "codecs/codec.h"

namespace pixelpipe::jpeg {

using codecs::Header;
using codecs::shrunk;
using codecs::Status;

// Reads up to the start of the compressed data.
Status read_header(const uint8_t* data, size_t size, Header& header);

class Decoder final : public codecs::Codec {
 public:
  Decoder();
  ~Decoder() override;

  Status probe(const uint8_t* data, size_t size, Header& header) const override {
    return read_header(data, size, header);
  }
  Status decode(const uint8_t* data, size_t size, const codecs::Request& request, const Plane* planes) override;

  // Checks every marker and table up to the end of the image, and decodes nothing. Pillow decodes a file that passes
  // without an error, whatever its codes are.
  Status check(const uint8_t* data, size_t size);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;  // made for the first image
};

}  // namespace pixelpipe::jpeg
