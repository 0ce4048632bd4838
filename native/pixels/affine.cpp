#include "pixels/affine.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace pixelpipe::pixels {
namespace {

// The tiles' kernels multiply rows by strides in 16 bits.
constexpr int kLargestSide = 32000;
// Past this many source pixels for each of a tile's own, copying them costs more than it saves.
constexpr float kMostHeld = 8;

int round_up(int count, int multiple) { return (count + multiple - 1) / multiple * multiple; }

// As source_position in kernels/warp.h. Along a row or a column it never turns back, however it is rounded.
float position(const WarpRow& first_row, const float* terms, int x, int y, int side) {
  const float column = static_cast<float>(x) + first_row.first, row = static_cast<float>(y) + first_row.row;
  const float grid = column * terms[0] + row * terms[1] + terms[2], size = static_cast<float>(side);
  return std::clamp((grid + 1) * (size / 2) - 0.5f, -1.f, size);
}

// The two pixels that a position lies between.
struct Neighbours {
  int first;       // from -1
  float share;     // of the second
  float coverage;  // how much of their blend comes from inside the image

  Neighbours(float at, int side)
      : first(at < 0 ? -1 : std::min(static_cast<int>(at), side - 1)),
        share(at - static_cast<float>(first)),
        coverage(std::min({at + 1, static_cast<float>(side) - at, 1.f})) {}
};

// The levels of what lies outside the source.
struct Fill {
  float values[kMaxChannels] = {};
  uint8_t levels[kMaxChannels] = {};
  bool fades;

  Fill(const float* given, int planes) : fades(given) {
    for (int c = 0; given && c < planes; ++c) values[c] = given[c], levels[c] = to_level(std::nearbyint(given[c]));
  }

  void cover(const Image& out, const Rect& rect) const {
    for (int c = 0; c < out.planes; ++c) {
      for (int y = rect.top; y < rect.bottom(); ++y)
        std::memset(out.plane(c).row(y) + rect.left, levels[c], rect.width);
    }
  }
};

// Describes the columns from `start` on. Returns false if a group of them does not fit its window.
bool lay_out(const AffineKernels& kernel, const WarpRow& row, int start, const Image& in, bool fades,
             UprightColumns& columns, Workspace& workspace) {
  const size_t padded = round_up(columns.count, kAffineRun);
  columns.windows = workspace.temporary<int32_t>(4 * padded);
  columns.picks = columns.windows + padded;
  columns.shares = reinterpret_cast<float*>(columns.picks + padded);
  columns.coverages = columns.shares + padded;
  for (size_t first = 0, group = 0; first < padded; first += kernel.group, ++group) {
    int32_t* const picks = columns.picks + first;
    for (int i = 0; i < kernel.group; ++i) {
      const int x = start + std::min(static_cast<int>(first) + i, columns.count - 1);
      const Neighbours pair(position(row, row.x, x, 0, in.width), in.width);
      picks[i] = pair.first, columns.shares[first + i] = pair.share;
      columns.coverages[first + i] = fades ? pair.coverage : 1;
    }
    const int window = columns.windows[group] = std::min(picks[0], picks[kernel.group - 1]);
    if (std::abs(picks[kernel.group - 1] - picks[0]) + 2 > kernel.window) return false;
    const auto place = [&](int x) { return 0x8000u | (x >= 0 && x < in.width ? x - window : 0x80); };
    for (int i = 0; i < kernel.group; ++i) picks[i] = static_cast<int32_t>(place(picks[i]) | place(picks[i] + 1) << 16);
  }
  return true;
}

// A bilinear warp that only scales and shifts, so that a row of the output comes from two of the source.
bool warp_upright(const AffineKernels& kernel, Image& image, const Warp& map, const WarpRow& row, const Fill& fill,
                  Workspace& workspace) {
  const auto is_outside = [&](int x) {
    return Neighbours(position(row, row.x, x, 0, image.width), image.width).coverage == 0;
  };
  int start = 0, end = map.width;
  while (start < end && is_outside(start)) ++start;
  while (start < end && is_outside(end - 1)) --end;
  UprightColumns columns{nullptr, nullptr, nullptr, nullptr, end - start};
  if (!lay_out(kernel, row, start, image, fill.fades, columns, workspace)) return false;

  const Image out = workspace.next(image, map.width, map.height);
  for (int y = 0; y < out.height; ++y) {
    const Neighbours pair(position(row, row.y, 0, y, image.height), image.height);
    if (pair.coverage == 0) {
      fill.cover(out, {0, y, out.width, 1});
      continue;
    }
    UprightRow made;
    made.coverage = fill.fades ? pair.coverage : 1;
    for (int k = 0; k < 2; ++k) {
      const int source = std::clamp(pair.first + k, 0, image.height - 1);
      made.weights[k] = source == pair.first + k ? std::nearbyint((k ? pair.share : 1 - pair.share) * 0x1p14f) : 0;
      for (int c = 0; c < image.planes; ++c) made.sources[c][k] = image.plane(c).row(source);
    }
    for (int c = 0; c < image.planes; ++c) made.out[c] = out.plane(c).row(y) + start;
    kernel.upright_row(columns, made, image.planes, fill.values);
    if (start > 0) fill.cover(out, {0, y, start, 1});
    if (end < out.width) fill.cover(out, {end, y, out.width - end, 1});
  }
  image = out;
  return true;
}

// The pixels along one side of the source, or of its border, that a part of the output reads.
Span read_by(const Rect& rect, const WarpRow& row, const float* terms, int side) {
  const auto at = [&](int x, int y) { return position(row, terms, x, y, side); };
  const int right = rect.right() - 1, bottom = rect.bottom() - 1;
  const auto [low, high] =
      std::minmax({at(rect.left, rect.top), at(right, rect.top), at(rect.left, bottom), at(right, bottom)});
  if (high == -1 || low == static_cast<float>(side)) return {0, 0};
  const int first = Neighbours(low, side).first;
  return {first, Neighbours(high, side).first + 2 - first};
}

// Copies what the tile reads, so that one load gets all channels of two neighbours.
void copy_sources(const AffineKernels& kernel, const Image& in, uint32_t border, Tile& tile, Workspace& workspace) {
  const Rect& held = tile.held;
  // The width of the border at each edge: 0 or 1.
  const int left = held.left < 0, top = held.top < 0;
  const int right = held.right() > in.width, bottom = held.bottom() > in.height;
  tile.has_border = left || top || right || bottom;
  const int stride = tile.stride = round_up(held.width, 16);
  uint32_t* const pixels = workspace.temporary<uint32_t>(size_t{1} * stride * held.height + kAffineRun);
  tile.pixels = pixels;
  const Rect inside{held.left + left, held.top + top, held.width - left - right, held.height - top - bottom};
  kernel.interleave(in, inside, pixels + top * stride + left, stride);
  if (top) std::fill_n(pixels, held.width, border);
  if (bottom) std::fill_n(pixels + (held.height - 1) * stride, held.width, border);
  for (int y = 0; left && y < held.height; ++y) pixels[y * stride] = border;
  for (int y = 0; right && y < held.height; ++y) pixels[y * stride + held.width - 1] = border;
}

bool warp_by_tiles(const AffineKernels& kernel, Image& image, const Warp& map, const WarpRow& row, const Fill& fill,
                   Workspace& workspace) {
  const auto reach = [](const double* terms) { return std::max(std::abs(terms[0]) + std::abs(terms[1]), 1.0); };
  if (image.planes != 3 || reach(map.matrix) * reach(map.matrix + 3) > kMostHeld) return false;
  if (std::max(image.width, image.height) > kLargestSide) return false;
  const bool is_nearest = map.sampling == Sampling::kNearest;
  const uint32_t border = is_nearest ? fill.levels[0] | fill.levels[1] << 8 | fill.levels[2] << 16 : 0;
  const Image out = workspace.next(image, map.width, map.height);
  for (int top = 0; top < out.height; top += kTileSide) {
    // From the right, since the last tile of a row spills into the first.
    for (int left = round_up(out.width, kTileSide) - kTileSide; left >= 0; left -= kTileSide) {
      const Rect rect{left, top, std::min(kTileSide, out.width - left), std::min(kTileSide, out.height - top)};
      const Span x = read_by(rect, row, row.x, image.width), y = read_by(rect, row, row.y, image.height);
      if (x.size == 0 || y.size == 0) {
        fill.cover(out, rect);
        continue;
      }
      Tile tile{rect, {x.first, y.first, x.size, y.size}, nullptr, 0, image.width, image.height, false};
      copy_sources(kernel, image, border, tile, workspace);
      is_nearest ? kernel.nearest_tile(tile, row, out) : kernel.bilinear_tile(tile, row, fill.values, fill.fades, out);
    }
  }
  image = out;
  return true;
}

}  // namespace

bool warp_affine(Image& image, const Warp& map, const WarpRow& row, Workspace& workspace) {
  const AffineKernels* const kernel = kernels().affine;
  const auto is_level = [](float value) { return value >= 0 && value <= 255; };
  if (!kernel || row.perspective || map.sampling > Sampling::kBilinear) return false;
  if (map.fill && !std::all_of(map.fill, map.fill + image.channels, is_level)) return false;
  if (image.mirrored) settle(image, workspace);
  if (map.fill) separate_for(image, map.fill);
  const Fill fill(map.fill, image.planes);
  const bool is_upright = map.sampling == Sampling::kBilinear && row.x[1] == 0 && row.y[0] == 0;
  return (is_upright && warp_upright(*kernel, image, map, row, fill, workspace)) ||
         warp_by_tiles(*kernel, image, map, row, fill, workspace);
}

}  // namespace pixelpipe::pixels
