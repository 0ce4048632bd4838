// Decodes a region of a PNG to the bytes that Pillow gives for it. docs/decoders.md explains how.
#pragma once

#include "codecs/codec.h"
#include "codecs/png/samples.h"
#include "codecs/png/stream.h"

namespace pixelpipe::png {

class Decoder final : public codecs::Codec {
 public:
  Status probe(const uint8_t* data, size_t size, codecs::Header& header) const override;
  Status decode(const uint8_t* data, size_t size, const codecs::Request& request, const Plane* planes) override;

 private:
  Band prepare_band(const Layout& layout, int width, const Rect& region);
  // Reads the first `rows` rows of an image, or of one pass, that is `width` wide. `region` may be empty.
  Status read_rows(const Layout& layout, int width, int rows, const Rect& region, const Plane* planes);
  Status read_passes(const Layout& layout, const codecs::Request& request, const Plane* planes);

  Stream stream_;
  Samples samples_;
  Scratch<uint8_t> filtered_, unfiltered_, pass_;
};

}  // namespace pixelpipe::png
