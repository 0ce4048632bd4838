#include "run/segments.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <string_view>

#include "common/simd.h"
#include "common/vectorized.h"
#include "run/arguments.h"
#include "run/sample_types.h"

namespace pixelpipe::run {
namespace {

// Read at a time: few calls, and yet it stays in the second-level cache.
constexpr int64_t kStepBytes = 256 << 10;
// Reading this much costs no more than a call that would skip it.
constexpr int64_t kSmallGap = 8 << 10;
constexpr size_t kVectorBytes = 16;
constexpr int64_t kLargestStep = png::Inflater::kLargestStep;
constexpr int64_t kLargestFile = int64_t{1} << 60;

int64_t count_of(int side, int step) { return (int64_t{side} + step - 1) / step; }

// The pixels of a line that lie in the same segments as these.
int64_t whole_segments(int first, int end, int step) { return (count_of(end, step) - first / step) * step; }

template <typename Work>
void with_bits(int bytes, Work work) {
  bytes == 1 ? work(uint8_t{}) : bytes == 2 ? work(uint16_t{}) : bytes == 4 ? work(uint32_t{}) : work(uint64_t{});
}

// Each of `count` values is stored as its difference from the one `step` before it. The values of a pixel are added up
// as vectors, the last ones first, since a vector reaches into the next pixel.
template <typename Bits>
void add_up(const uint8_t* in, size_t count, size_t step, uint8_t* out) {
  typedef Bits Vector __attribute__((vector_size(kVectorBytes)));
  const size_t pixel_bytes = step * sizeof(Bits), bytes = count * sizeof(Bits);
  for (size_t part = (pixel_bytes + kVectorBytes - 1) / kVectorBytes; part-- > 0;) {
    Vector sum = {};
    for (size_t at = part * kVectorBytes; at < bytes; at += pixel_bytes) store(out + at, sum += load<Vector>(in + at));
  }
}

template <typename Bits>
void swap_bytes(uint8_t* samples, size_t count) {
  vectorized([=] {
    for (size_t i = 0; i < count; ++i) {
      const auto value = load<Bits>(samples + i * sizeof(Bits));
      if constexpr (sizeof(Bits) == 2) store(samples + 2 * i, __builtin_bswap16(value));
      if constexpr (sizeof(Bits) == 4) store(samples + 4 * i, __builtin_bswap32(value));
      if constexpr (sizeof(Bits) == 8) store(samples + 8 * i, __builtin_bswap64(value));
    }
  });
}

// Sorts `count` pixels into a row of each band's plane.
template <typename Bits>
void split(const uint8_t* __restrict pixels, int bands, size_t count, uint8_t* __restrict out, size_t plane_bytes) {
  if (bands == 1) return static_cast<void>(std::memcpy(out, pixels, count * sizeof(Bits)));
  const auto by = [=](auto step) {
    for (int band = 0; band < step; ++band) {
      const uint8_t* const from = pixels + band * sizeof(Bits);
      uint8_t* const to = out + band * plane_bytes;
      for (size_t x = 0; x < count; ++x) store(to + x * sizeof(Bits), load<Bits>(from + x * step * sizeof(Bits)));
    }
  };
  if (bands == 3) return vectorized([=] { by(std::integral_constant<int, 3>{}); });
  if (bands == 4) return vectorized([=] { by(std::integral_constant<int, 4>{}); });
  by(bands);
}

}  // namespace

bool has_segments(const uint8_t* start, size_t size) {
  using namespace std::string_view_literals;
  const std::string_view first(reinterpret_cast<const char*>(start), std::min<size_t>(size, 4));
  return first == "II*\0"sv || first == "MM\0*"sv || first == "II+\0"sv || first == "MM\0+"sv || first == "\x93NUM"sv;
}

void Segments::check() const {
  const auto is_side = [](int side) { return side >= 1 && side <= kMaxSide; };
  const auto in_file = [](int64_t bytes) { return bytes >= 0 && bytes < kLargestFile; };
  const int bytes = sample_bytes(type);
  const bool has_shape = bytes && is_side(width) && is_side(height) && is_side(bands) && is_side(segment_width) &&
                         is_side(segment_height) && is_side(segment_bands) && bands % segment_bands == 0;
  if (!has_shape || int64_t{segment_width} * segment_bands * bytes > kLargestStep || predictor < kNone ||
      predictor > (is_deflated ? kFloats : kNone) || sizes.size() != offsets.size() ||
      static_cast<double>(count_of(width, segment_width) * count_of(height, segment_height)) *
              (bands / segment_bands) !=
          static_cast<double>(offsets.size()) ||
      !std::all_of(offsets.begin(), offsets.end(), in_file) || !std::all_of(sizes.begin(), sizes.end(), in_file)) {
    throw std::invalid_argument("those segments do not make an image");
  }
}

int64_t Segments::pixels_for(const Rect& region) const {
  if (!is_deflated) return int64_t{region.width} * region.height;
  return whole_segments(region.left, region.right(), segment_width) *
         whole_segments(region.top, region.bottom(), segment_height);
}

class SegmentReader::Input {
 public:
  explicit Input(const SegmentFile& stored) : stored_(stored), size_(stored.size) {
    if (stored.bytes) return;
    size_ = file_.emplace(*stored.slice).size_of(*stored.slice);
    piece_.path = stored.slice->path;
  }

  bool holds(int64_t offset, int64_t count) const { return offset + count <= size_; }

  bool read(int64_t offset, int64_t count, uint8_t* to) {
    if (!holds(offset, count)) return false;
    if (stored_.bytes) return std::memcpy(to, stored_.bytes + offset, count), true;
    piece_.offset = stored_.slice->offset + offset;
    return file_->read(piece_, to, count);
  }

  // A read of nothing checks the stamp of an archive.
  bool is_unchanged() const {
    return stored_.bytes || (file_->version() == stored_.version && file_->read(*stored_.slice, nullptr, 0));
  }

 private:
  const SegmentFile& stored_;
  int64_t size_;
  std::optional<OpenFile> file_;
  FileSlice piece_;
};

// What a region has of one segment.
struct SegmentReader::Part {
  const Segments& segments;
  int bytes;  // in a sample
  int64_t offset, size;
  int rows;   // that the segment stores
  Rect rect;  // in the segment's own pixels
  uint8_t* out;
  size_t out_row_bytes, out_plane_bytes;

  int64_t pixel_bytes() const { return int64_t{segments.segment_bands} * bytes; }
  int64_t row_bytes() const { return segments.segment_width * pixel_bytes(); }

  void fill() const {
    for (int band = 0; band < segments.segment_bands; ++band) {
      uint8_t* const first = out + band * out_plane_bytes;
      for (int x = 0; x < rect.width; ++x) std::memcpy(first + x * bytes, segments.fill, bytes);
      for (int y = 1; y < rect.height; ++y) std::memcpy(first + y * out_row_bytes, first, rect.width * bytes);
    }
  }
};

bool SegmentReader::read(const Segments& segments, const SegmentFile& stored, const Rect& region, uint8_t* out) {
  Input input(stored);
  const int bytes = sample_bytes(segments.type), width = segments.segment_width, height = segments.segment_height;
  const size_t row_bytes = static_cast<size_t>(region.width) * bytes, plane_bytes = row_bytes * region.height;
  const int64_t across = count_of(segments.width, width), down = count_of(segments.height, height);
  for (int group = 0; group < segments.bands / segments.segment_bands; ++group) {
    for (int top = region.top / height * height; top < region.bottom(); top += height) {
      for (int left = region.left / width * width; left < region.right(); left += width) {
        const size_t index = (group * down + top / height) * across + left / width;
        const int x = std::max(left, region.left), y = std::max(top, region.top);
        const Part part{segments,
                        bytes,
                        segments.offsets[index],
                        segments.sizes[index],
                        segments.is_tiled ? height : std::min(height, segments.height - top),
                        {x - left, y - top, std::min(left + width, region.right()) - x,
                         std::min(top + height, region.bottom()) - y},
                        out + group * segments.segment_bands * plane_bytes + (y - region.top) * row_bytes +
                            (x - region.left) * bytes,
                        row_bytes,
                        plane_bytes};
        if (part.size == 0) {
          part.fill();
        } else if (!(segments.is_deflated ? inflate(input, part) : copy(input, part))) {
          return false;
        }
      }
    }
  }
  return input.is_unchanged();
}

bool SegmentReader::copy(Input& input, const Part& part) {
  const Rect& rect = part.rect;
  const int64_t row_bytes = part.row_bytes(), wanted = rect.width * part.pixel_bytes();
  if (part.size < part.rows * row_bytes) return false;
  const int step = row_bytes - wanted > kSmallGap ? 1 : static_cast<int>(std::max<int64_t>(kStepBytes / row_bytes, 1));
  uint8_t* const rows = rows_.reserve((step - 1) * row_bytes + wanted);
  for (int top = rect.top; top < rect.bottom(); top += step) {
    const int count = std::min(step, rect.bottom() - top);
    const int64_t start = part.offset + top * row_bytes + rect.left * part.pixel_bytes();
    if (!input.read(start, (count - 1) * row_bytes + wanted, rows)) return false;
    for (int y = 0; y < count; ++y) write(part, top + y, rows + y * row_bytes);
  }
  return true;
}

// All of the segment is inflated, since only its checksum shows damage.
bool SegmentReader::inflate(Input& input, const Part& part) {
  // Some writers give the last strip as many rows as the others.
  const int64_t row_bytes = part.row_bytes(), room = part.segments.segment_height * row_bytes;
  if (room > kLargestStep || part.size > kLargestStep || !input.holds(part.offset, part.size)) return false;
  uint8_t *const packed = packed_.reserve(part.size), *const rows = rows_.reserve(room + kVectorBytes);
  if (!input.read(part.offset, part.size, packed)) return false;
  if (static_cast<int64_t>(unpacker_.unpack(packed, part.size, rows, room)) < part.rows * row_bytes) return false;
  const int64_t skipped = part.segments.predictor == Segments::kNone ? part.rect.left * part.pixel_bytes() : 0;
  for (int y = part.rect.top; y < part.rect.bottom(); ++y) write(part, y, rows + y * row_bytes + skipped);
  return true;
}

// `samples` are row `y` of the segment: all of it if it has a predictor, and otherwise from the first that is wanted.
void SegmentReader::write(const Part& part, int y, uint8_t* samples) {
  const Segments& segments = part.segments;
  const size_t bands = segments.segment_bands, first = part.rect.left * bands, count = part.rect.width * bands;
  with_bits(part.bytes, [&](auto sample) {
    using Bits = decltype(sample);
    if (segments.predictor == Segments::kFloats) {  // the highest bytes of all samples come first, as differences
      const size_t all = segments.segment_width * bands;
      uint8_t* const sums = row_.reserve(all * sizeof(Bits) + kVectorBytes);
      add_up<uint8_t>(samples, all * sizeof(Bits), bands, sums);
      vectorized([=, from = sums + first] {
        for (size_t i = 0; i < count; ++i) {
          for (size_t k = 0; k < sizeof(Bits); ++k)
            samples[i * sizeof(Bits) + k] = from[(sizeof(Bits) - 1 - k) * all + i];
        }
      });
    } else if (segments.predictor == Segments::kIntegers) {
      if (segments.is_big_endian) swap_bytes<Bits>(samples, first + count);
      uint8_t* const sums = row_.reserve((first + count) * sizeof(Bits) + kVectorBytes);
      add_up<Bits>(samples, first + count, bands, sums);
      samples = sums + first * sizeof(Bits);
    } else if (segments.is_big_endian) {
      swap_bytes<Bits>(samples, count);
    }
    uint8_t* const out = part.out + (y - part.rect.top) * part.out_row_bytes;
    split<Bits>(samples, segments.segment_bands, part.rect.width, out, part.out_plane_bytes);
  });
}

void SegmentReader::trim(size_t kept_bytes) {
  for (Scratch<uint8_t>* buffer : {&packed_, &rows_, &row_}) {
    if (buffer->capacity() > kept_bytes) buffer->release();
  }
}

}  // namespace pixelpipe::run
