// Steps that move pixels without changing them.
#include <algorithm>
#include <cstring>

#include "pixels/steps.h"

namespace pixelpipe::pixels {

Image view(const Array& array, const Rect& region, Canvas& canvas) {
  const uint8_t* corner = array.data + region.top * array.row_stride + region.left * array.column_stride;
  Image image{{}, array.row_stride, region.width, region.height, array.channels, array.channels, false};
  if (array.column_stride == 1) {
    const std::ptrdiff_t down = (region.height - 1) * array.row_stride;
    const std::ptrdiff_t deep = (array.channels - 1) * array.channel_stride;
    const std::ptrdiff_t lowest = std::min<std::ptrdiff_t>(down, 0) + std::min<std::ptrdiff_t>(deep, 0);
    const std::ptrdiff_t highest = down + deep - lowest + region.width;
    if (corner - array.begin + lowest >= kSlack && array.end - corner - highest >= kSlack) {
      for (int c = 0; c < array.channels; ++c) image.data[c] = const_cast<uint8_t*>(corner + c * array.channel_stride);
      return image;
    }
  }
  image = canvas.make(image, region.width, region.height, region.width);
  const bool interleaved = array.channels >= 3 && array.channel_stride == 1 && array.column_stride == array.channels;
  const bool gapless = array.row_stride == region.width * array.column_stride;
  const size_t length = gapless ? image.area() : region.width;
  for (int y = 0; y < (gapless ? 1 : region.height); ++y) {
    const uint8_t* row = corner + y * array.row_stride;
    uint8_t* to[kMaxChannels];
    for (int c = 0; c < array.channels; ++c) to[c] = image.plane(c).row(y);
    if (interleaved) {
      kernels().split(row, array.channels, to, length);
      continue;
    }
    for (int c = 0; c < array.channels; ++c) {
      const uint8_t* from = row + c * array.channel_stride;
      if (array.column_stride == 1) {
        std::memcpy(to[c], from, length);
      } else {
        for (size_t x = 0; x < length; ++x) to[c][x] = from[static_cast<std::ptrdiff_t>(x) * array.column_stride];
      }
    }
  }
  return image;
}

void settle(Image& image, Workspace& workspace) {
  constexpr float kNoFill[kMaxChannels] = {};
  if (image.mirrored || image.stride != image.width)
    surround(image, 0, 0, image.width, image.height, kNoFill, workspace);
}

void surround(Image& image, int left, int top, int width, int height, const float* fill, Workspace& workspace) {
  separate_for(image, fill);
  const Image out = workspace.next(image, width, height);
  const auto place = kernels().place;
  for (int c = 0; c < image.planes; ++c)
    place(image.input(c), image.mirrored, out.plane(c), left, top, to_level(fill[c]));
  image = out;
}

int continued(int position, int size, Edge edge) {
  if (position >= 0 && position < size) return position;
  if (edge == Edge::kRepeat || size == 1) return std::clamp(position, 0, size - 1);
  const int64_t period = 2 * int64_t{edge == Edge::kReflect ? size - 1 : size};
  const int64_t phase = (position % period + period) % period;
  return static_cast<int>(phase < size ? phase : period - phase - (edge == Edge::kSymmetric));
}

void continue_edges(Image& image, const Rect& held, int whole_width, int whole_height, const Rect& wanted, Edge edge,
                    Workspace& workspace) {
  if (image.mirrored) settle(image, workspace);
  const Image out = workspace.next(image, wanted.width, wanted.height);
  const int start = std::clamp(-wanted.left, 0, wanted.width);
  const int end = static_cast<int>(std::clamp<int64_t>(int64_t{whole_width} - wanted.left, start, wanted.width));
  int* columns = workspace.temporary<int>(wanted.width);
  for (int x = 0; x < wanted.width; ++x) columns[x] = continued(wanted.left + x, whole_width, edge) - held.left;
  for (int y = 0; y < wanted.height; ++y) {
    const int row = continued(wanted.top + y, whole_height, edge) - held.top;
    for (int c = 0; c < image.planes; ++c) {
      const uint8_t* from = image.plane(c).row(row);
      uint8_t* to = out.plane(c).row(y);
      for (int x = 0; x < start; ++x) to[x] = from[columns[x]];
      if (start < end) std::memcpy(to + start, from + columns[start], end - start);
      for (int x = end; x < wanted.width; ++x) to[x] = from[columns[x]];
    }
  }
  image = out;
}

void transpose(Image& image, Workspace& workspace) {
  // An odd number of cache lines to a row, so that a column does not land in one set of the cache.
  Image out = workspace.next(image, image.height, image.width, ((image.height + 63) / 64 | 1) * 64);
  for (int c = 0; c < image.planes; ++c) kernels().transpose(image.input(c), out.plane(c));
  if (image.mirrored) out.flip_down();
  image = out;
}

void permute(Image& image, const int* order) {
  if (image.planes == 1) return;
  const Image old = image;
  for (int c = 0; c < image.planes; ++c) image.data[c] = old.data[order[c]];
}

}  // namespace pixelpipe::pixels
