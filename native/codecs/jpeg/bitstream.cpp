#include "codecs/jpeg/bitstream.h"

#include <algorithm>

#include "codecs/jpeg/kernels.h"
#include "common/simd.h"

namespace pixelpipe::jpeg {

Status Bitstream::load(const uint8_t* file, size_t size, const Frame& frame, size_t slack) {
  const uint8_t* in = file + frame.scan_offset;
  const uint8_t* const end = file + size;
  const size_t intervals = frame.intervals();
  // Some encoders also put a restart marker after the last interval.
  const size_t max_fences = std::min<size_t>(intervals + (frame.restart_interval != 0), (end - in) / 2);
  uint8_t* const start = bytes_.reserve((end - in) + max_fences * kFenceBytes + slack);
  uint8_t* out = start;
  fences_.clear();
  while (true) {
    kernels().unstuff(in, end, out);
    while (in < end && *in == 0xFF) ++in;
    if (in == end) return Status::kTruncated;
    if (fences_.size() == max_fences) return Status::kCorrupt;
    const int marker = *in++;
    const int next_restart = kRestart0 + fences_.size() % 8;
    fences_.push_back(out - start);
    out = std::fill_n(out, kFenceBytes, 0xFF);
    if (marker == kEndOfImage) break;
    if (marker != next_restart) return Status::kCorrupt;
  }
  std::fill_n(out, slack, 0);
  return fences_.size() >= intervals ? Status::kOk : Status::kCorrupt;
}

void Bitstream::begin_excerpt(const Bitstream& whole, size_t slack) {
  bytes_.reserve(whole.size() + kFenceBytes + slack)[0] = 0;
  appended_ = 0;
}

// Whole bytes are written, from the one that is partly filled on. Both streams' slack takes the excess.
void Bitstream::append(const Bitstream& whole, uint64_t from, uint64_t to) {
  using Words = uint64_t __attribute__((vector_size(16)));
  const unsigned filled = appended_ % 8, shift = (from - filled) % 8;
  const uint8_t* const in = whole.data() + (from - filled) / 8;
  uint8_t* const out = bytes_.data() + appended_ / 8;
  const uint8_t kept = out[0] & ~(0xFF >> filled);
  const uint64_t high = 0x0101010101010101 * uint64_t{static_cast<uint8_t>(0xFF << shift)};
  for (size_t i = 0; i <= (filled + to - from) / 8; i += sizeof(Words)) {
    store(out + i, (pixelpipe::load<Words>(in + i) << shift & high) |
                       (pixelpipe::load<Words>(in + i + 1) >> (8 - shift) & ~high));
  }
  out[0] = kept | (out[0] & 0xFF >> filled);
  appended_ += to - from;
}

void Bitstream::end_excerpt(size_t slack) {
  fences_.assign(1, (appended_ + 7) / 8);
  bytes_.data()[appended_ / 8] |= 0xFF >> appended_ % 8;
  std::fill_n(std::fill_n(bytes_.data() + size(), kFenceBytes, 0xFF), slack, 0);
}

}  // namespace pixelpipe::jpeg
