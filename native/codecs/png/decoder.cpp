#include "codecs/png/decoder.h"

#include <algorithm>

namespace pixelpipe::png {
namespace {

using codecs::shrunk;

// Inflated at a time: few calls, and yet it stays in the second-level cache.
constexpr size_t kStripBytes = 256 << 10;
// The buffers of a wider image are not kept for the next.
constexpr size_t kMaxKeptBytes = 4 << 20;

// An interlaced image is seven smaller ones, each of every step-th pixel along both axes (Adam7).
struct Axis {
  int first, step;

  // Of the pass's pixels that come before this one of the image.
  int count(int pixel) const { return (pixel - first + step - 1) / step; }
  int pixel(int index) const { return first + index * step; }
};
constexpr Axis kPasses[7][2] = {{{0, 8}, {0, 8}}, {{4, 8}, {0, 8}}, {{0, 4}, {4, 8}}, {{2, 4}, {0, 4}},
                                {{0, 2}, {2, 4}}, {{1, 2}, {0, 2}}, {{0, 1}, {1, 2}}};

}  // namespace

Status Decoder::probe(const uint8_t* data, size_t size, codecs::Header& header) const {
  Layout layout;
  const Status status = read_layout(data, size, library(), layout);
  header = layout;
  return status;
}

Status Decoder::decode(const uint8_t* data, size_t size, const codecs::Request& request, const Plane* planes) {
  const Library* const inflating = library();
  Layout layout;
  if (const Status status = read_layout(data, size, inflating, layout); status != Status::kOk) return status;
  if (!fits(layout, request, planes)) return Status::kBadRequest;
  if (!samples_.start(layout, request)) return Status::kUnsupported;
  const bool to_the_end = request.region.bottom() == layout.height;
  if (!stream_.start(layout, *inflating, to_the_end)) return Status::kCorrupt;

  const Status status = layout.interlaced
                            ? read_passes(layout, request, planes)
                            : read_rows(layout, layout.width, request.region.bottom(), request.region, planes);
  for (Scratch<uint8_t>* buffer : {&filtered_, &unfiltered_, &pass_}) {
    if (buffer->capacity() > kMaxKeptBytes) buffer->release();
  }
  if (status != Status::kOk) return status;
  if (to_the_end && !stream_.is_complete()) return Status::kCorrupt;
  return samples_.are_dim() ? Status::kDim : Status::kOk;
}

Band Decoder::prepare_band(const Layout& layout, int width, const Rect& region) {
  Band band = {};
  band.in_stride = layout.row_bytes(width);
  band.unit_bytes = layout.unit_bytes();
  band.end = layout.units(region.right());  // nothing depends on what lies to its right
  // An odd number of cache lines keeps the rows out of each other's cache sets.
  band.stride = (shrunk(band.end + 2 * Band::kSlack, 64) | 1) * 64;
  const size_t row = band.unit_bytes * band.stride;
  uint8_t* const memory = unfiltered_.reserve((1 + Band::kRows) * row);
  std::fill_n(memory, row, 0);
  band.above = memory + Band::kSlack;
  band.out = band.above + row;
  return band;
}

Status Decoder::read_rows(const Layout& layout, int width, int rows, const Rect& region, const Plane* planes) {
  Band band = prepare_band(layout, width, region);
  samples_.aim(planes, region.left);
  const int strip_rows = Band::kRows * std::max<size_t>(1, kStripBytes / (Band::kRows * band.in_stride));
  uint8_t* const strip = filtered_.reserve(strip_rows * band.in_stride + 2 * Band::kInputSlack) + Band::kInputSlack;
  const int first_unit = layout.units(region.left + 1) - 1;

  for (int top = 0; top < rows; top += Band::kRows) {
    const int left_over = rows - top;
    if (top % strip_rows == 0 && !stream_.read(strip, std::min(left_over, strip_rows) * band.in_stride)) {
      return Status::kCorrupt;
    }
    band.in = strip + top % strip_rows * band.in_stride;
    band.rows = std::min(region.bottom() - top, Band::kRows);
    if (band.rows <= 0 || region.width == 0) continue;
    for (int y = 0; y < band.rows; ++y) {
      if (band.in[y * band.in_stride] > kPaeth) return Status::kCorrupt;
    }
    band.first = top + band.rows > region.top ? first_unit : band.end;
    unfilter(band);
    for (int y = std::max(region.top - top, 0); y < band.rows; ++y) {
      if (!samples_.write(band, y, top + y - region.top)) return Status::kUnsupported;
    }
  }
  return Status::kOk;
}

Status Decoder::read_passes(const Layout& layout, const codecs::Request& request, const Plane* planes) {
  const Rect& region = request.region;
  const int count = layout.planes(request.content), bytes = pixel_bytes(request.content);
  for (const auto& [across, down] : kPasses) {
    const int width = across.count(layout.width), height = down.count(layout.height);
    if (width == 0 || height == 0) continue;
    const int left = across.count(region.left), top = down.count(region.top);
    const Rect part = {left, top, across.count(region.right()) - left, down.count(region.bottom()) - top};
    const size_t area = static_cast<size_t>(part.width) * bytes * part.height;
    uint8_t* const memory = pass_.reserve(count * area);
    Plane pass[4];
    for (int c = 0; c < count; ++c) pass[c] = {memory + c * area, part.width * bytes, part.width * bytes, part.height};
    const int rows = across.step == 1 ? part.bottom() : height;  // only the last pass can stop early
    if (const Status status = read_rows(layout, width, rows, part, pass); status != Status::kOk) return status;

    for (int c = 0; c < count && area > 0; ++c) {
      for (int y = 0; y < part.height; ++y) {
        const uint8_t* const in = pass[c].row(y);
        uint8_t* const out =
            planes[c].row(down.pixel(top + y) - region.top) + (across.pixel(left) - region.left) * bytes;
        for (int byte = 0; byte < bytes; ++byte) {
          for (int x = 0; x < part.width; ++x) out[x * across.step * bytes + byte] = in[x * bytes + byte];
        }
      }
    }
  }
  return Status::kOk;
}

}  // namespace pixelpipe::png
