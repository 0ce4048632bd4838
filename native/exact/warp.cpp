// Affine and perspective transforms. A row is made in parts: first where its pixels lie, and then each plane's levels.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "exact/loops.h"
#include "exact/steps.h"
#include "pixels/steps.h"

namespace pixelpipe::exact {
namespace {

constexpr int kPart = 128;
constexpr int kBorder = 2;  // of repeated pixels, which is as far as the cubic reaches

// Where up to kPart pixels lie in the source.
struct Places {
  int32_t inside[kPart];
  int32_t offsets[kPart];  // of the nearest pixel or, for the other filters, the one above and to the left
  double across[kPart], down[kPart];
};

struct Source {
  int width, height, stride;
};

template <bool kPerspective>
PP_INLINE void place(const Warp* map, Source source, int left, int top, int count, Places* __restrict places) {
  double m[8];
  std::copy_n(map->matrix, 8, m);
  const double row = top + 0.5, shift = map->filter == Filter::kNearest ? 0 : 0.5;
  for (int i = 0; i < count; ++i) {
    const double column = left + i + 0.5;
    double x = m[0] * column + m[1] * row + m[2], y = m[3] * column + m[4] * row + m[5];
    if (kPerspective) {
      const double depth = m[6] * column + m[7] * row + 1;
      x /= depth, y /= depth;
    }
    const bool inside = (x >= 0) & (x < source.width) & (y >= 0) & (y < source.height);
    x = inside ? x - shift : 0, y = inside ? y - shift : 0;
    const double whole_x = std::floor(x), whole_y = std::floor(y);
    places->inside[i] = static_cast<int>(inside ? 1.0 : 0.0);
    places->offsets[i] = static_cast<int>(whole_y) * source.stride + static_cast<int>(whole_x);
    places->across[i] = x - whole_x, places->down[i] = y - whole_y;
  }
}

// For the nearest pixel of an affine map, Pillow counts in 65,536ths.
PP_INLINE void place_in_fixed_point(const Warp* map, Source source, int left, int top, int count,
                                    Places* __restrict places) {
  const double* const m = map->matrix;
  const auto fixed = [](double value) {
    return static_cast<uint32_t>(static_cast<int32_t>(std::floor(std::clamp(value, -32767.0, 32767.0) * 65536 + 0.5)));
  };
  const uint32_t step_x = fixed(m[0]), first_x = fixed(m[2] + m[0] * 0.5 + m[1] * 0.5) + top * fixed(m[1]);
  const uint32_t step_y = fixed(m[3]), first_y = fixed(m[5] + m[3] * 0.5 + m[4] * 0.5) + top * fixed(m[4]);
  for (int i = 0; i < count; ++i) {
    const int x = static_cast<int32_t>(first_x + (left + i) * step_x) >> 16;
    const int y = static_cast<int32_t>(first_y + (left + i) * step_y) >> 16;
    const int inside = (x >= 0) & (x < source.width) & (y >= 0) & (y < source.height);
    places->inside[i] = inside;
    places->offsets[i] = (y & -inside) * source.stride + (x & -inside);
  }
}

template <typename T>
PP_INLINE double cubic(T a, T b, T c, T d, double share) {
  return b + share * ((c - a) + share * ((2 * (a - b) + c - d) + share * (b - a - c + d)));
}

PP_INLINE int byte_of(uint32_t bytes, int index) { return bytes >> 8 * index & 255; }

template <Filter kFilter>
PP_INLINE void sample(ConstPlane in, const Places* __restrict places, int fill, int count, LevelsOut out) {
  if (kFilter == Filter::kNearest) {
    for (int i = 0; i < count; ++i) out[i] = places->inside[i] ? in.data[places->offsets[i]] : fill;
    return;
  }
  constexpr int kTaps = kFilter == Filter::kBicubic ? 4 : 2, kBefore = kTaps / 2 - 1;
  uint32_t rows[kTaps][kPart];
  for (int k = 0; k < kTaps; ++k) {
    const uint8_t* const corner = in.row(k - kBefore) - kBefore;
    for (int i = 0; i < count; ++i) std::memcpy(&rows[k][i], corner + places->offsets[i], 4);
  }
  int32_t levels[kPart];
  for (int i = 0; i < count; ++i) {
    double lines[4] = {};
#pragma GCC unroll 4
    for (int k = 0; k < kTaps; ++k) {
      const int a = byte_of(rows[k][i], 0), b = byte_of(rows[k][i], 1);
      lines[k] = kTaps == 2 ? a + (b - a) * places->across[i]
                            : cubic(a, b, byte_of(rows[k][i], 2), byte_of(rows[k][i], 3), places->across[i]);
    }
    levels[i] = static_cast<int>(kTaps == 2 ? lines[0] + (lines[1] - lines[0]) * places->down[i]
                                            : cubic(lines[0], lines[1], lines[2], lines[3], places->down[i]));
  }
  for (int i = 0; i < count; ++i) out[i] = places->inside[i] ? std::min(std::max(levels[i], 0), 255) : fill;
}

// Nearest pixels, for a map that only scales and shifts.
void pick_upright(const Image& in, const Warp& map, const Rect& window, const Image& out, Workspace& workspace) {
  int* const columns = workspace.temporary<int>(out.width);
  Stepper across(map.matrix[2], map.matrix[0], window.left), down(map.matrix[5], map.matrix[4], window.top);
  for (int x = 0; x < out.width; ++x) columns[x] = across.next(in.width);
  for (int y = 0; y < out.height; ++y) {
    const int row = down.next(in.height);
    for (int c = 0; c < in.planes; ++c) {
      const uint8_t fill = pixels::to_level(map.fill[c]), *const from = in.plane(c).row(std::max(row, 0));
      uint8_t* const to = out.plane(c).row(y);
      for (int x = 0; x < out.width; ++x) to[x] = row < 0 || columns[x] < 0 ? fill : from[columns[x]];
    }
  }
}

}  // namespace

void warp(Image& image, const Warp& map, const Rect& window, Workspace& workspace) {
  const Rect whole = {0, 0, image.width, image.height};
  const Rect bordered = {-kBorder, -kBorder, whole.width + 2 * kBorder, whole.height + 2 * kBorder};
  pixels::continue_edges(image, whole, whole.width, whole.height, bordered, pixels::Edge::kRepeat, workspace);
  image.crop({kBorder, kBorder, whole.width, whole.height});
  pixels::separate_for(image, map.fill);
  const Image in = image, out = image = workspace.next(in, window.width, window.height);
  const bool is_nearest_affine = map.filter == Filter::kNearest && !map.perspective;
  if (is_nearest_affine && map.matrix[1] == 0 && map.matrix[3] == 0)
    return pick_upright(in, map, window, out, workspace);

  const Source source = {in.width, in.height, static_cast<int>(in.stride)};
  using Place = void (*)(const Warp*, Source, int, int, int, Places*);
  const Place find = is_nearest_affine ? Place(run_loop<place_in_fixed_point>)
                     : map.perspective ? Place(run_loop<place<true>>)
                                       : Place(run_loop<place<false>>);
  using Sample = void (*)(ConstPlane, const Places*, int, int, uint8_t*);
  const Sample read = map.filter == Filter::kNearest    ? Sample(run_loop<sample<Filter::kNearest>>)
                      : map.filter == Filter::kBilinear ? Sample(run_loop<sample<Filter::kBilinear>>)
                                                        : Sample(run_loop<sample<Filter::kBicubic>>);
  Places places;
  for (int y = 0; y < out.height; ++y) {
    for (int x = 0; x < out.width; x += kPart) {
      const int count = std::min(kPart, out.width - x);
      // Whole vectors, whose spill the next part overwrites.
      const int rounded = (count + 31) / 32 * 32;
      find(&map, source, window.left + x, window.top + y, rounded, &places);
      for (int c = 0; c < in.planes; ++c) {
        read(in.input(c), &places, pixels::to_level(map.fill[c]), rounded, out.plane(c).row(y) + x);
      }
    }
  }
}

}  // namespace pixelpipe::exact
