// The inner loops. Each exists at every CPU level, and gives the same bytes at all of them.
//
// So that none needs a scalar tail, a kernel may read kSlack bytes to either side of its input and write kSlack bytes
// after its output, unless it says that it is exact.
#pragma once

#include <cstddef>
#include <cstdint>

#include "common/plane.h"
#include "pixels/taps.h"

namespace pixelpipe::pixels {

constexpr int kSlack = 64;
constexpr int kMaxChannels = 4;
constexpr int kCubicBorder = 3;
constexpr int kBlurRows = 8;

enum class Half { kFloat16, kBfloat16 };

// A level becomes (level * scale - mean) / deviation, rounded after each operation as torch's three steps are.
struct Conversion {
  float scale = 1;
  float mean = 0;
  float deviation = 1;
};

// One row of an affine map, in the coordinates of torch's sampling grid: pixel i of the row lies at
// (first + i) * x[0] + row * x[1] + x[2], where -1 and 1 are the source's edges, and likewise for y.
// For a perspective, that sum is in pixels, and is to be divided by (first + i) * depth[0] + row * depth[1] + 1.
struct WarpRow {
  float x[3];
  float y[3];
  float depth[2];
  float first;
  float row;
  int width;
  bool perspective;
};

// level * slope + offset, rounded down and clamped to a level, in tables that are small enough for a byte shuffle.
// Each half of a level's bits gives a part of the sum. Whether their fractions carry is decided by rank, so exactly.
struct Ramp {
  // By the low half: the whole part, and how many of the 16 fractions are at most this one.
  uint8_t steps[16], ranks[16];
  // By the high half: the highest rank that does not carry; the limits of a step with its carry; the whole part.
  uint8_t last_ranks[16], least[16], most[16], starts[16];
};

struct AffineKernels;

struct Kernels {
  // Copies `in`, right to left if `mirror`, to (left, top) of the contiguous `out`, and fills the rest.
  void (*place)(ConstPlane in, bool mirror, Plane out, int left, int top, uint8_t fill);
  void (*transpose)(ConstPlane in, Plane out);  // out.stride is a multiple of 16
  // Exact. Splits interleaved pixels of 3 or 4 channels.
  void (*split)(const uint8_t* in, int channels, uint8_t* const* out, size_t count);

  // The first pass gives doubled levels: odd where the rounding is in doubt (see resize.cpp).
  void (*resize_across)(const Taps& taps, const LaneTaps& lanes, ConstPlane in, PlaneOf<int16_t> out);
  void (*resize_down)(const Taps& taps, PlaneOf<int16_t> in, Plane out);
  // Pillow's: adds up the rows of `in`, each by a weight of 22 bits. A zero follows an odd number of weights.
  void (*weigh_rows)(ConstPlane in, const int32_t* weights, uint8_t* out);

  void (*look_up)(const uint8_t* in, const uint8_t* table, uint8_t* out, size_t count);
  // Null at a level whose look_up is as fast.
  void (*follow_ramp)(const uint8_t* in, const Ramp& ramp, uint8_t* out, size_t count);
  void (*pillow_grey)(const uint8_t* const* rgb, uint8_t* out, size_t count);
  void (*grey)(const uint8_t* const* rgb, uint8_t* out, size_t count);
  uint64_t (*sum_grey)(const uint8_t* const* rgb, size_t count);
  void (*saturate)(const uint8_t* const* rgb, float factor, float rest, uint8_t* const* out, size_t count);
  void (*turn_hue)(const uint8_t* const* rgb, float turn, uint8_t* const* out, size_t count);

  void (*sharpen_row)(const uint8_t* in, std::ptrdiff_t stride, float softness, uint8_t* out, int count);
  // weights[k] is for the two taps k away from the middle one. Both may go kSlack floats past the end of a row.
  // rows[y] is the middle for row y of `out`. There must be taps and room for kBlurRows, even if `out` has fewer.
  void (*blur_down)(const uint8_t* const* rows, const float* weights, int radius, PlaneOf<float> out);
  void (*blur_across)(PlaneOf<float> in, const float* weights, int radius, Plane out);
  // Exact. Weighs taps[-radius] to taps[radius] by `inner`, and the tap beyond each end by `outer`, out of 2^24.
  // The radius is at most 127.
  void (*box_row)(const uint8_t* const* taps, int radius, uint32_t inner, uint32_t outer, uint8_t* out, int count);

  // `in` are planes of one shape, with a border of one pixel that their size does not count. The border holds the
  // fill for nearest, and zeros for bilinear, which blends towards `fill` unless that is null.
  void (*warp_nearest)(const ConstPlane* in, int planes, const WarpRow& row, uint8_t* const* out);
  // Bilinear reads planes of two bytes to a pixel, its own and the one below, so that one load gets four corners.
  void (*pair_rows)(const uint8_t* in, std::ptrdiff_t stride, uint8_t* out, size_t count);
  void (*warp_bilinear)(const ConstPlane* in, int planes, const WarpRow& row, const float* fill, uint8_t* const* out);
  // Like bilinear, but on ordinary planes with a border of kCubicBorder. `slope` is the cubic's at a distance of 1.
  void (*warp_bicubic)(const ConstPlane* in, int planes, const WarpRow& row, float slope, const float* fill,
                       uint8_t* const* out);

  // Exact. `bypass` writes around the cache, and then finish_writes() must come before another thread reads.
  void (*convert)(const uint8_t* in, const Conversion& conversion, float* out, size_t count, bool bypass);
  void (*finish_writes)();
  // Exact. Elements `first` onwards of the standard normal sequence of `key`.
  void (*noise)(uint64_t key, uint64_t first, float* out, size_t count);
  // These two write exactly. The second rounds after each step but the last, as arithmetic in that type does.
  void (*to_halves)(const float* in, Half type, uint16_t* out, size_t count);
  void (*normalize_halves)(float* values, Half type, float mean, float deviation, size_t count);

  const AffineKernels* affine = nullptr;  // at the levels that have them
};

// The kernels of the CPU level in use.
const Kernels& kernels();

}  // namespace pixelpipe::pixels
