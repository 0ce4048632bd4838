#include "codecs/png/stream.h"

#include <algorithm>
#include <utility>

namespace pixelpipe::png {
namespace {

// An inflater copies its window of 32 KiB at every call, and libpng writes chunks of 8 KiB. So those are joined.
constexpr size_t kJoinedBytes = 136 << 10;

}  // namespace

bool Stream::start(const Layout& layout, const Library& library, bool whole) {
  if (library_ != &library) inflater_ = library.make_inflater();
  library_ = &library;
  layout_ = &layout;
  whole_ = whole;
  adler_ = 1;
  next_ = layout.first_data;
  inflater_->start();
  if (!refill() || in_end_ - in_ < 2 || !is_zlib_header(in_)) return false;
  in_ += 2;
  return true;
}

bool Stream::refill() {
  uint8_t* const joined = joined_.reserve(kJoinedBytes);
  in_ = in_end_ = joined;
  for (size_t size = 0; next_.type() == "IDAT" && (size == 0 || size + next_.size() <= kJoinedBytes);) {
    const Chunk chunk = std::exchange(next_, next_.next());
    if (!chunk.is_intact(*library_)) return false;
    if (chunk.size() > kJoinedBytes) {
      in_ = chunk.data();
      in_end_ = in_ + chunk.size();
      break;
    }
    in_end_ = std::copy_n(chunk.data(), chunk.size(), joined + size);
    size += chunk.size();
  }
  return true;
}

bool Stream::read(uint8_t* const start, size_t count) {
  for (uint8_t *out = start, *const end = start + count; out < end;) {
    if (in_ == in_end_ && !refill()) return false;
    const uint8_t *const in_before = in_, *const out_before = out;
    if (!inflater_->run(in_, in_ + std::min<size_t>(in_end_ - in_, Inflater::kLargestStep), out, end)) return false;
    if (in_ == in_before && out == out_before) return false;
  }
  if (whole_) adler_ = library_->adler32(adler_, start, count);
  return true;
}

}  // namespace pixelpipe::png
