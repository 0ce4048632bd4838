// Affine and perspective warps. torch and Pillow differ at the rim: torch fades into the fill, where Pillow repeats
// the edge and then stops dead. Their cubics differ too.
#include <cmath>
#include <cstring>

#include "pixels/affine.h"
#include "pixels/steps.h"

namespace pixelpipe::pixels {
namespace {

// Whether Pillow takes an output pixel from the source. Its precision decides a position that lies on the edge.
bool lands_inside(const double* m, int column, int row, const ConstPlane& source) {
  const double x = column + 0.5, y = row + 0.5, depth = m[6] * x + m[7] * y + 1;
  const double to_x = (m[0] * x + m[1] * y + m[2]) / depth, to_y = (m[3] * x + m[4] * y + m[5]) / depth;
  return to_x >= 0 && to_x < source.width && to_y >= 0 && to_y < source.height;
}

// Gives the image the border that its kernel reads.
void add_border(Image& image, const Warp& map, Workspace& workspace) {
  const int width = image.width, height = image.height, border = map.is_cubic() ? kCubicBorder : 1;
  const Rect bordered{-border, -border, width + 2 * border, height + 2 * border};
  if (map.fill) separate_for(image, map.fill);
  if (map.is_pillows()) {
    continue_edges(image, {0, 0, width, height}, width, height, bordered, Edge::kRepeat, workspace);
  } else {
    float outside[kMaxChannels] = {};
    for (int c = 0; map.fill && map.sampling == Sampling::kNearest && c < image.channels; ++c) {
      outside[c] = std::nearbyint(map.fill[c]);
    }
    surround(image, border, border, bordered.width, bordered.height, outside, workspace);
  }
}

// Describes the planes inside that border to the kernel.
void describe(const Image& image, const Warp& map, ConstPlane* in, Workspace& workspace) {
  const int border = map.is_cubic() ? kCubicBorder : 1, width = image.width - 2 * border,
            height = image.height - 2 * border;
  const bool bilinear = map.sampling != Sampling::kNearest && !map.is_cubic();
  const size_t paired_area = bilinear ? image.area() - image.stride : 0;
  const std::ptrdiff_t corner = border * (image.stride + 1);
  uint8_t* paired = workspace.temporary<uint8_t>(2 * paired_area * image.planes);
  for (int c = 0; c < image.planes; ++c, paired += 2 * paired_area) {
    kernels().pair_rows(image.data[c], image.stride, paired, paired_area);
    in[c] = {bilinear ? paired + 2 * corner : image.data[c] + corner, image.stride, width, height};
  }
}

void sample(const Warp& map, const ConstPlane* in, int planes, const WarpRow& row, uint8_t* const* out) {
  const Kernels& kernel = kernels();
  switch (map.sampling) {
    case Sampling::kNearest:
      return kernel.warp_nearest(in, planes, row, out);
    case Sampling::kBilinear:
      return kernel.warp_bilinear(in, planes, row, map.fill, out);
    case Sampling::kBicubic:
      return kernel.warp_bicubic(in, planes, row, -0.75f, map.fill, out);
    case Sampling::kPillowBilinear:
      return kernel.warp_bilinear(in, planes, row, nullptr, out);
    case Sampling::kPillowBicubic:
      return kernel.warp_bicubic(in, planes, row, -1, nullptr, out);
  }
}

// Samples the stretch of row `y` that lands inside the source, and fills the rest.
void sample_as_pillow(const Warp& map, const ConstPlane* in, WarpRow row, int y, const Image& out) {
  int first = 0, end = map.width;
  while (first < end && !lands_inside(map.matrix, first, y, *in)) ++first;
  while (first < end && !lands_inside(map.matrix, end - 1, y, *in)) --end;
  row.first += static_cast<float>(first);
  row.width = end - first;
  uint8_t* to[kMaxChannels];
  for (int c = 0; c < out.planes; ++c) to[c] = out.plane(c).row(y) + first;
  sample(map, in, out.planes, row, to);

  const auto fill = [&](int x, int count) {
    for (int c = 0; c < out.planes; ++c)
      std::memset(out.plane(c).row(y) + x, map.fill ? to_level(map.fill[c]) : 0, count);
  };
  fill(0, first);
  fill(end, map.width - end);
  // A row that crosses the horizon can enter the source twice.
  const auto in_front = [&](int x) { return map.matrix[6] * (x + 0.5) + map.matrix[7] * (y + 0.5) + 1 > 0; };
  if (in_front(first) == in_front(end - 1)) return;
  for (int x = first; x < end; ++x) {
    if (!lands_inside(map.matrix, x, y, *in)) fill(x, 1);
  }
}

}  // namespace

WarpRow first_row(const Warp& map, int source_width, int source_height) {
  const double* m = map.matrix;
  WarpRow row{};
  row.perspective = m[6] != 0 || m[7] != 0;
  row.first = row.perspective ? 0.5f : (1 - static_cast<float>(map.width)) / 2;
  row.row = row.perspective ? 0.5f : (1 - static_cast<float>(map.height)) / 2;
  row.width = map.width;
  for (int axis = 0; axis < 2; ++axis, m += 3) {
    float* terms = axis ? row.y : row.x;
    const double half = (axis ? source_height : source_width) / 2.0;
    const double centred[] = {m[0], m[1], m[0] * map.width / 2 + m[1] * map.height / 2 + m[2] - half};
    for (int k = 0; k < 3; ++k) {
      terms[k] = row.perspective ? static_cast<float>(m[k]) : static_cast<float>(centred[k]) / static_cast<float>(half);
    }
    row.depth[axis] = static_cast<float>(map.matrix[6 + axis]);
  }
  return row;
}

void warp(Image& image, const Warp& map, Workspace& workspace) {
  WarpRow row = first_row(map, image.width, image.height);
  if (warp_affine(image, map, row, workspace)) return;
  const float top = row.row;
  add_border(image, map, workspace);
  const Image out = workspace.next(image, map.width, map.height);
  ConstPlane in[kMaxChannels];
  describe(image, map, in, workspace);
  for (int y = 0; y < map.height; ++y) {
    row.row = static_cast<float>(y) + top;
    if (map.is_pillows()) {
      sample_as_pillow(map, in, row, y, out);
      continue;
    }
    uint8_t* to[kMaxChannels];
    for (int c = 0; c < image.planes; ++c) to[c] = out.plane(c).row(y);
    sample(map, in, image.planes, row, to);
  }
  image = out;
}

}  // namespace pixelpipe::pixels
