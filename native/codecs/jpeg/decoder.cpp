#include "codecs/jpeg/decoder.h"

#include "codecs/jpeg/assembler.h"

namespace pixelpipe::jpeg {
namespace {

// The copy of a larger file's data is not kept for the next image.
constexpr size_t kMaxKeptBytes = 32 << 20;

bool fits(const Frame& frame, const Rect& region, int shrink, const Plane* planes) {
  if (shrink != 1 && shrink != 2 && shrink != 4 && shrink != 8) return false;
  if (region.left < 0 || region.width < 1 || region.width > shrunk(frame.width, shrink) - region.left) return false;
  if (region.top < 0 || region.height < 1 || region.height > shrunk(frame.height, shrink) - region.top) return false;
  for (int c = 0; c < frame.components; ++c) {
    if (planes[c].width != region.width || planes[c].height != region.height) return false;
  }
  return true;
}

}  // namespace

const char* status_name(Status status) {
  static constexpr const char* kNames[] = {"ok", "not a JPEG", "unsupported", "truncated", "corrupt", "bad request"};
  return kNames[static_cast<int>(status)];
}

Status read_header(const uint8_t* data, size_t size, Header& header) {
  Frame frame;
  const Status status = read_frame(data, size, frame);
  header = frame;
  return status;
}

class Decoder::Impl {
 public:
  Status decode(const uint8_t* data, size_t size, const Rect& region, int shrink, const Plane* planes) {
    Frame frame;
    if (Status status = read_frame(data, size, frame); status != Status::kOk) return status;
    if (!fits(frame, region, shrink, planes)) return Status::kBadRequest;
    Bitstream oversized;
    Bitstream& stream = size > kMaxKeptBytes ? oversized : stream_;
    if (Status status = stream.load(data, size, frame, Lanes::kMaxOverrun); status != Status::kOk) return status;

    painter_.start(frame, region, shrink, planes);
    scanner_.start(frame, stream, assembler_.start(frame, painter_));
    while (!assembler_.done()) {
      if (!assembler_.add(scanner_.next(assembler_.blocks_wanted(), assembler_.blocks_left()))) return Status::kCorrupt;
    }
    return Status::kOk;
  }

 private:
  Bitstream stream_;
  Scanner scanner_;
  Assembler assembler_;
  Painter painter_;
};

Decoder::Decoder() : impl_(std::make_unique<Impl>()) {}
Decoder::~Decoder() = default;

Status Decoder::decode(const uint8_t* data, size_t size, const Rect& region, int shrink, const Plane* planes) {
  return impl_->decode(data, size, region, shrink, planes);
}

}  // namespace pixelpipe::jpeg
