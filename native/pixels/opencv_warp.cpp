// OpenCV's affine and perspective warps. Its filters are symmetric, so a position beyond an edge is folded back into
// the image, and only a thin border has to be made.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "exact/loops.h"
#include "pixels/opencv.h"

namespace pixelpipe::pixels::opencv {
namespace {

using exact::Levels;
using exact::LevelsOut;

constexpr int kBlock = 128;
constexpr int kLanes = 16;   // loops run to a multiple of this, so that they have no scalar tail
constexpr int kPhases = 32;  // of a pixel, for coarse positions
constexpr float kFar = 2 * kLongestWarpedSide;

int radius_of(Filter filter) { return filter == Filter::kLanczos ? 4 : static_cast<int>(filter); }

// Folds positions on a line of `size` pixels to within one pixel of it, unless the border is constant or replicated.
PP_INLINE void fold_positions(float* __restrict places, int count, int size, Border border) {
  if (border == Border::kConstant || border == Border::kReplicate) return;
  const float start = border == Border::kReflect ? -0.5f : 0;
  const auto period = static_cast<float>(border == Border::kWrap      ? size
                                         : border == Border::kReflect ? 2 * size
                                                                      : std::max(2 * size - 2, 1));
  const float turn = border == Border::kWrap ? 2 * period : period;
  for (int i = 0; i < count; ++i) {
    const float place = places[i] - start, phase = place - floored(place / period) * period;
    const float folded = std::min(phase, turn - phase) + start;
    const bool inside = (places[i] >= 0) & (places[i] <= static_cast<float>(size - 1));
    places[i] = inside ? places[i] : folded;
  }
}

// Positions along one axis, to the nearest 1/kSteps of a pixel.
template <int kSteps>
PP_INLINE void round_positions(const Warp& map, int axis, const int* xs, const int* ys, float* __restrict places,
                               int count) {
  const double* const terms = map.matrix + 3 * axis;
  const double a = terms[0], b = terms[1], c = terms[2], g = map.matrix[6], h = map.matrix[7], far = kFar;
  const auto each = [&](auto steps) __attribute__((always_inline)) {
    for (int i = 0; i < count; ++i) places[i] = static_cast<float>(limited(steps(xs[i], ys[i]) / kSteps, -far, far));
  };
  if (map.perspective) {
    each([=](double x, double y) { return rounded((a * x + (b * y + c)) * kSteps / (g * x + (h * y + 1))); });
  } else if (map.coarse || kSteps > 1) {
    each([=](double x, double y) {
      return floored((rounded(a * x * 1024) + rounded((b * y + c) * 1024)) * (kSteps / 1024.0) + 0.5);
    });
  } else if (map.border <= Border::kReplicate) {  // OpenCV's routine for these rounds halves up, except at the far edge
    const double edge = axis ? map.height : map.width;
    each([=](double x, double y) {
      const double place = a * x + (b * y + c) + 0.5;
      return floored(place == edge ? place - 1 : place);
    });
  } else {
    each([=](double x, double y) { return rounded(a * x + (b * y + c)); });
  }
}

// `count` is at most kBlock.
PP_INLINE void nearest_block(const Warp* shared, int* __restrict xs, int* __restrict ys, int count) {
  const Warp map = *shared;
  float across[kBlock], down[kBlock];
  round_positions<1>(map, 0, xs, ys, across, count);
  round_positions<1>(map, 1, xs, ys, down, count);
  fold_positions(across, count, map.width, map.border);
  fold_positions(down, count, map.height, map.border);
  const bool fills = map.border == Border::kConstant;
  for (int i = 0; i < count; ++i) {
    const int x = static_cast<int>(across[i]), y = static_cast<int>(down[i]);
    const int column = std::min(std::max(x, 0), map.width - 1), row = std::min(std::max(y, 0), map.height - 1);
    const bool outside = (column != x) | (row != y);
    xs[i] = (fills & outside) ? -1 : column;
    ys[i] = row;
  }
}

struct Job {
  Warp map;
  Rect held, window;
  Image in, out;
  const uint32_t* packed;  // the held pixels and their border, with a byte for each plane
  uint32_t stride;
};

PP_INLINE void pick_row(const Job* job, int y) {
  const Rect held = job->held;
  int xs[kBlock], ys[kBlock], offsets[kBlock];
  uint8_t levels[kBlock];
  for (int start = 0; start < job->window.width; start += kBlock) {
    const int count = (std::min(kBlock, job->window.width - start) + kLanes - 1) / kLanes * kLanes;
    const int left = job->window.left + start, top = job->window.top + y;
    for (int i = 0; i < count; ++i) xs[i] = left + i, ys[i] = top;
    nearest_block(&job->map, xs, ys, count);
    for (int i = 0; i < count; ++i) {
      offsets[i] = std::min(std::max(ys[i] - held.top, 0), held.height - 1) * held.width +
                   std::min(std::max(xs[i] - held.left, 0), held.width - 1);
    }
    for (int c = 0; c < job->in.planes; ++c) {
      const uint8_t *const from = job->in.data[c], fill = to_level(job->map.fill[c]);
      const LevelsOut to = job->out.plane(c).row(y) + start;
#pragma GCC unroll 4
      for (int i = 0; i < count; ++i) levels[i] = from[offsets[i]];
      for (int i = 0; i < count; ++i) to[i] = xs[i] < 0 ? fill : levels[i];
    }
  }
}

template <int kPlanes>
PP_INLINE void pack_row(const Image* image, int y, uint32_t* __restrict out) {
  const uint8_t* from[kPlanes];
  for (int c = 0; c < kPlanes; ++c) from[c] = image->plane(c).row(y);
  for (int x = 0, width = image->width; x < width; ++x) {
    uint32_t pixel = 0;
    for (int c = 0; c < kPlanes; ++c) pixel |= uint32_t{from[c][x]} << 8 * c;
    out[x] = pixel;
  }
}

// The pixel that stands at `place` when a line is continued, or -1 for the fill.
int beyond(int place, int size, Border border) {
  if (border == Border::kConstant) return place >= 0 && place < size ? place : -1;
  if (border == Border::kWrap) return (place % size + size) % size;
  return continued(place, size,
                   border == Border::kReplicate ? Edge::kRepeat
                   : border == Border::kReflect ? Edge::kSymmetric
                                                : Edge::kReflect);
}

// Gives the corner of the border, which is `margin` wide.
const uint32_t* pack(const Image& image, const Warp& map, int margin, Workspace& workspace) {
  const int width = image.width, height = image.height;
  const size_t stride = width + 2 * margin;
  uint32_t* const corner = workspace.temporary<uint32_t>(stride * (height + 2 * margin));
  uint32_t fill = 0;
  for (int c = 0; c < image.planes; ++c) fill |= uint32_t{to_level(map.fill[c])} << 8 * c;
  std::vector<std::array<int, 2>> sides;
  for (int k = 1; k <= margin; ++k) {
    for (int x : {-k, width - 1 + k}) sides.push_back({x, beyond(x, width, map.border)});
  }
  for (int y = -margin; y < height + margin; ++y) {
    uint32_t* const row = corner + (y + margin) * stride + margin;
    const int source = beyond(y, height, map.border);
    if (source < 0) {
      std::fill_n(row, width, fill);
    } else if (image.planes == 3) {
      run_loop<pack_row<3>>(&image, source, row);
    } else if (image.planes == 4) {
      run_loop<pack_row<4>>(&image, source, row);
    } else {
      image.planes == 1 ? run_loop<pack_row<1>>(&image, source, row) : run_loop<pack_row<2>>(&image, source, row);
    }
    for (const auto& [x, shown] : sides) row[x] = shown < 0 ? fill : row[shown];
  }
  return corner;
}

// For some pixels of a row: the offset of each one's first tap, and how far it lies past a pixel along each axis.
struct Places {
  uint32_t offsets[kBlock];
  float parts[2][kBlock];
};

PP_INLINE void find_places(const Job* job, int left, int top, int radius, int count, Places& __restrict places) {
  const Warp map = job->map;
  const double* const m = map.matrix;
  const auto depth_step = static_cast<float>(m[6]), depth_start = static_cast<float>(m[7] * top + 1);
  for (int axis = 0; axis < 2; ++axis) {
    float* const at = places.parts[axis];
    const auto step = static_cast<float>(m[3 * axis]),
               start = static_cast<float>(m[3 * axis + 1] * top + m[3 * axis + 2]);
    if (map.coarse || map.filter == Filter::kLanczos) {
      int xs[kBlock], ys[kBlock];
      for (int i = 0; i < count; ++i) xs[i] = left + i, ys[i] = top;
      round_positions<kPhases>(map, axis, xs, ys, at, count);
    } else if (map.perspective) {
      for (int i = 0; i < count; ++i) {
        const auto x = static_cast<float>(left + i);
        at[i] = limited((x * step + start) / (x * depth_step + depth_start), -kFar, kFar);
      }
    } else {
      for (int i = 0; i < count; ++i) at[i] = limited(static_cast<float>(left + i) * step + start, -kFar, kFar);
    }
    fold_positions(at, count, axis ? map.height : map.width, map.border);
  }
  const Rect held = job->held;
  const uint32_t stride = job->stride;
  for (int i = 0; i < count; ++i) {
    const auto split = [&](float& at, int first, int size) __attribute__((always_inline)) {
      const auto low = static_cast<float>(first - radius), high = static_cast<float>(first + size - 1 + radius);
      const float inside = limited(at, low, high), whole = floored(inside);
      at = inside - whole;
      return static_cast<uint32_t>(static_cast<int>(whole - low) + 1);
    };
    places.offsets[i] =
        split(places.parts[1][i], held.top, held.height) * stride + split(places.parts[0][i], held.left, held.width);
  }
}

// Copies the kTaps neighbours in a row of each pixel, so that the arithmetic has whole vectors to work on.
template <int kTaps>
PP_INLINE void gather(const uint32_t* packed, const Places& places, int count, uint32_t* __restrict taps) {
#pragma GCC unroll 8
  for (int i = 0; i < count; ++i) std::memcpy(taps + i * kTaps, packed + places.offsets[i], kTaps * sizeof(uint32_t));
}

PP_INLINE float level_in(uint32_t pixel, int c) { return static_cast<float>(static_cast<int>(pixel >> 8 * c & 255)); }

PP_INLINE void blend_row(const Job* job, int y) {
  Places places;
  uint32_t upper[2 * kBlock], lower[2 * kBlock];
  for (int start = 0; start < job->window.width; start += kBlock) {
    const int count = (std::min(kBlock, job->window.width - start) + kSlack - 1) / kSlack * kSlack;
    find_places(job, job->window.left + start, job->window.top + y, 1, count, places);
    gather<2>(job->packed, places, count, upper);
    gather<2>(job->packed + job->stride, places, count, lower);
    for (int c = 0; c < job->out.planes; ++c) {
      const LevelsOut to = job->out.plane(c).row(y) + start;
      for (int i = 0; i < count; ++i) {
        const float right = places.parts[0][i], a = level_in(upper[2 * i], c), b = level_in(lower[2 * i], c);
        const float top = a + (level_in(upper[2 * i + 1], c) - a) * right;
        const float bottom = b + (level_in(lower[2 * i + 1], c) - b) * right;
        to[i] = static_cast<uint8_t>(static_cast<int>(rounded(top + (bottom - top) * places.parts[1][i])));
      }
    }
  }
}

const float* lanczos_weights(int phase) {
  static const auto table = [] {
    std::array<std::array<float, 8>, kPhases + 1> weights{};
    for (int p = 0; p <= kPhases; ++p) {
      double heights[8], total = 0;
      for (int k = 0; k < 8; ++k) total += heights[k] = lanczos4(k - 3 - static_cast<double>(p) / kPhases);
      for (int k = 0; k < 8; ++k) weights[p][k] = static_cast<float>(heights[k] / total);
    }
    return weights;
  }();
  return table[phase].data();
}

template <int kTaps>
PP_INLINE void weigh(const float* parts, int count, float (*__restrict weights)[kBlock]) {
  for (int i = 0; i < count; ++i) {
    const float t = parts[i], u = 1 - t;
    if constexpr (kTaps == 4) {
      weights[0][i] = -0.75f * t * u * u;
      weights[1][i] = (1.25f * t - 2.25f) * t * t + 1;
      weights[2][i] = (1.25f * u - 2.25f) * u * u + 1;
      weights[3][i] = -0.75f * u * t * t;
    } else {
      const float* const own = lanczos_weights(static_cast<int>(t * kPhases));
      for (int k = 0; k < kTaps; ++k) weights[k][i] = own[k];
    }
  }
}

// For the cubic and Lanczos.
template <int kTaps>
PP_INLINE void filter_row(const Job* job, int y) {
  Places places;
  uint32_t taps[kTaps * kBlock];
  float across[kTaps][kBlock], down[kTaps][kBlock];
  for (int start = 0; start < job->window.width; start += kBlock) {
    const int count = (std::min(kBlock, job->window.width - start) + kLanes - 1) / kLanes * kLanes;
    find_places(job, job->window.left + start, job->window.top + y, kTaps / 2, count, places);
    weigh<kTaps>(places.parts[0], count, across);
    weigh<kTaps>(places.parts[1], count, down);
    float sums[kMaxChannels][kBlock] = {};
    for (int j = 0; j < kTaps; ++j) {
      gather<kTaps>(job->packed + size_t{job->stride} * j, places, count, taps);
      for (int c = 0; c < job->out.planes; ++c) {
        for (int i = 0; i < count; ++i) {
          float sum = 0;
#pragma GCC unroll 8
          for (int k = 0; k < kTaps; ++k) sum += level_in(taps[i * kTaps + k], c) * across[k][i];
          sums[c][i] += sum * down[j][i];
        }
      }
    }
    for (int c = 0; c < job->out.planes; ++c) {
      const LevelsOut to = job->out.plane(c).row(y) + start;
      for (int i = 0; i < count; ++i) to[i] = nearest_level(sums[c][i]);
    }
  }
}

// The pixels along one axis of the source that a window is made from. `terms` is that axis's row of the matrix.
Span reach(const Warp& map, const double* terms, const Rect& window, int size) {
  const double xs[] = {terms[0] * window.left, terms[0] * (window.right() - 1)};
  const double ys[] = {terms[1] * window.top, terms[1] * (window.bottom() - 1)};
  // Beyond this, floats could put a position outside the margin.
  if (map.perspective || std::abs(xs[1]) + std::abs(ys[1]) + std::abs(terms[2]) > kLongestWarpedSide) return {0, size};
  const int margin = radius_of(map.filter) + 2;
  int first = static_cast<int>(std::min(xs[0], xs[1]) + std::min(ys[0], ys[1]) + terms[2]) - margin;
  int last = static_cast<int>(std::max(xs[0], xs[1]) + std::max(ys[0], ys[1]) + terms[2]) + margin;
  if (map.border > Border::kReplicate && (first < 0 || last >= size)) return {0, size};
  first = std::clamp(first, 0, size - 1), last = std::clamp(last, 0, size - 1);
  return {first, last - first + 1};
}

}  // namespace

Rect sources(const Warp& map, const Rect& window) {
  const Span x = reach(map, map.matrix, window, map.width), y = reach(map, map.matrix + 3, window, map.height);
  return {x.first, y.first, x.size, y.size};
}

void warp(Image& image, const Warp& map, const Rect& held, const Rect& window, Workspace& workspace) {
  if (map.border == Border::kConstant) separate_for(image, map.fill);
  if (image.mirrored || map.filter == Filter::kNearest) settle(image, workspace);
  const int margin = 2 * radius_of(map.filter);
  Job job{map,
          held,
          window,
          image,
          workspace.next(image, window.width, window.height),
          nullptr,
          static_cast<uint32_t>(image.width + 2 * margin)};
  if (margin) job.packed = pack(image, map, margin, workspace);
  for (int y = 0; y < window.height; ++y) {
    switch (map.filter) {
      case Filter::kNearest:
        run_loop<pick_row>(&job, y);
        break;
      case Filter::kLinear:
        run_loop<blend_row>(&job, y);
        break;
      case Filter::kCubic:
        run_loop<filter_row<4>>(&job, y);
        break;
      case Filter::kLanczos:
        run_loop<filter_row<8>>(&job, y);
    }
  }
  image = job.out;
}

void find_nearest(const Warp& map, int* xs, int* ys, int count) {
  for (int start = 0; start < count; start += kBlock) {
    run_loop<nearest_block>(&map, xs + start, ys + start, std::min(kBlock, count - start));
  }
}

}  // namespace pixelpipe::pixels::opencv
