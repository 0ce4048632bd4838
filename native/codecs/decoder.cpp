#include "codecs/decoder.h"

#include "codecs/jpeg/decoder.h"
#include "codecs/png/decoder.h"

namespace pixelpipe::codecs {

Decoder::Decoder() {
  codecs_.push_back(std::make_unique<jpeg::Decoder>());
  codecs_.push_back(std::make_unique<png::Decoder>());
}

Status Decoder::probe(const uint8_t* data, size_t size, Header& header) const {
  for (const auto& codec : codecs_) {
    if (const Status status = codec->probe(data, size, header); status != Status::kOtherFormat) return status;
  }
  return Status::kOtherFormat;
}

Status Decoder::decode(const uint8_t* data, size_t size, const Request& request, const Plane* planes) {
  for (const auto& codec : codecs_) {
    if (const Status status = codec->decode(data, size, request, planes); status != Status::kOtherFormat) return status;
  }
  return Status::kOtherFormat;
}

Status probe(const uint8_t* data, size_t size, size_t file_size, Header& header) {
  static const Decoder* const decoder = new Decoder;  // never destroyed: a daemon thread may still use it at exit
  const Status status = decoder->probe(data, size, header);
  return status == Status::kOk && file_size < header.least_bytes ? Status::kCorrupt : status;
}

}  // namespace pixelpipe::codecs
