#include "codecs/jpeg/decoder.h"

#include "codecs/jpeg/assembler.h"
#include "codecs/jpeg/progressive.h"

namespace pixelpipe::jpeg {
namespace {

// The copy of a larger file's data is not kept for the next image.
constexpr size_t kMaxKeptBytes = 32 << 20;

}  // namespace

Status read_header(const uint8_t* data, size_t size, Header& header) {
  Frame frame;
  const Status status = Parser(data, size, frame).read_start();
  header = frame;
  return status;
}

class Decoder::Impl {
 public:
  Status decode_baseline(const uint8_t* data, size_t size, const Frame& frame, const codecs::Request& request,
                         const Plane* planes) {
    Bitstream oversized;
    Bitstream& stream = size > kMaxKeptBytes ? oversized : stream_;
    if (Status status = stream.load(data, size, frame, Lanes::kMaxOverrun); status != Status::kOk) return status;

    painter_.start(frame, request.region, request.shrink, planes);
    Rect wanted = painter_.mcus();
    points_.start(request.seek_table, data, size, frame, stream, wanted);
    if (const std::optional<Span> known = points_.cut(wanted, Lanes::kMaxOverrun, excerpt_)) {
      if (!paint(frame, excerpt_, *known)) return Status::kCorrupt;
      wanted.top += known->mcus.height;
      wanted.height -= known->mcus.height;
    }
    if (wanted.height == 0) return Status::kOk;
    if (!paint(frame, stream, points_.seek(wanted))) return Status::kCorrupt;
    points_.keep_noted();
    return Status::kOk;
  }

  Status decode_progressive(const uint8_t* data, size_t size, Parser& parser, const Frame& frame,
                            const codecs::Request& request, const Plane* planes) {
    Scans oversized;
    Scans& scans = size > kMaxKeptBytes ? oversized : scans_;
    if (Status status = scans.load(data, size, parser, frame); status != Status::kOk) return status;
    painter_.start(frame, request.region, request.shrink, planes);
    return progressive_.paint(frame, scans, painter_) ? Status::kOk : Status::kCorrupt;
  }

  Status check(const uint8_t* data, size_t size, Parser& parser, const Frame& frame) {
    Scans scans;
    Bitstream stream;
    const bool oversized = size > kMaxKeptBytes;
    if (frame.is_progressive) return (oversized ? scans : scans_).load(data, size, parser, frame);
    return (oversized ? stream : stream_).load(data, size, frame, Lanes::kMaxOverrun);
  }

 private:
  bool paint(const Frame& frame, const Bitstream& stream, const Span& span) {
    assembler_.start(frame, span, painter_, points_);
    scanner_.start(frame, stream, span, points_.next_unplaced() <= span.last);
    while (!assembler_.done()) {
      if (!assembler_.add(scanner_.next(assembler_.blocks_wanted(), assembler_.blocks_left()))) return false;
    }
    return true;
  }

  Bitstream stream_, excerpt_;
  SeekPoints points_;
  Scanner scanner_;
  Assembler assembler_;
  Scans scans_;
  Progressive progressive_;
  Painter painter_;
};

Decoder::Decoder() = default;
Decoder::~Decoder() = default;

Status Decoder::decode(const uint8_t* data, size_t size, const codecs::Request& request, const Plane* planes) {
  Frame frame;
  Parser parser(data, size, frame);
  if (Status status = parser.read_start(); status != Status::kOk) return status;
  if (!fits(frame, request, planes)) return Status::kBadRequest;
  if (request.content == codecs::Content::kIds) return Status::kUnsupported;  // its noise would be classes
  if (request.content == codecs::Content::kColourAndAlpha) {
    for (int y = 0; y < request.region.height; ++y) std::memset(planes[frame.colours].row(y), 255, planes->width);
  }
  if (!impl_) impl_ = std::make_unique<Impl>();
  if (frame.is_progressive) return impl_->decode_progressive(data, size, parser, frame, request, planes);
  return impl_->decode_baseline(data, size, frame, request, planes);
}

Status Decoder::check(const uint8_t* data, size_t size) {
  Frame frame;
  Parser parser(data, size, frame);
  if (Status status = parser.read_start(); status != Status::kOk) return status;
  if (size < frame.least_bytes) return Status::kCorrupt;
  if (!impl_) impl_ = std::make_unique<Impl>();
  return impl_->check(data, size, parser, frame);
}

}  // namespace pixelpipe::jpeg
