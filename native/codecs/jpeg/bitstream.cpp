#include "codecs/jpeg/bitstream.h"

#include <algorithm>

#include "codecs/jpeg/kernels.h"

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

}  // namespace pixelpipe::jpeg
