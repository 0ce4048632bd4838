// Steps with the meaning that OpenCV and Albumentations give them on uint8. Arguments are trusted, as in steps.h.
#pragma once

#include <vector>

#include "pixels/steps.h"

namespace pixelpipe::pixels::opencv {

// To the nearest whole number, and halves to the even one, for values under 2^22 and 2^51. Unlike the library's
// functions, these are vectorised at every CPU level.
inline float rounded(float value) { return value + 0x1.8p23f - 0x1.8p23f; }
inline double rounded(double value) { return value + 0x1.8p52 - 0x1.8p52; }

template <typename Float>
inline Float floored(Float value) {
  const Float whole = rounded(value);
  return whole > value ? whole - 1 : whole;
}

// A NaN becomes `low`.
template <typename Float>
inline Float limited(Float value, Float low, Float high) {
  value = value > low ? value : low;
  return value < high ? value : high;
}

inline uint8_t nearest_level(float value) {
  return static_cast<uint8_t>(static_cast<int>(rounded(limited(value, 0.f, 255.f))));
}

// opencv_color.cpp

enum class Grey { kWeighted, kMidrange, kAverage, kBrightest };

// Each level becomes level * factor + offset, truncated.
void scale_levels(Image& image, double factor, double offset, Workspace& workspace);
// The mean of all levels or, if `of_grey`, of the weighted grey.
double mean_level(Image& image, bool of_grey, Workspace& workspace);
void gamma(Image& image, double power, Workspace& workspace);
void to_grey(Image& image, Grey method, int channels, Workspace& workspace);
void saturate(Image& image, double factor, Workspace& workspace);
// In 8-bit HSV, whose hues run from 0 to 179. Grey pixels get no saturation.
void shift_hsv(Image& image, int hue, int saturation, int value, Workspace& workspace);

// opencv_effects.cpp

constexpr int kLongestStroke = 255;

// `size` points from `start` to `end` along a direction, about a place that is off the middle of a square of `size`.
struct Stroke {
  int size;
  double start, end, across, down, shift_x, shift_y;
};

// The mean of the pixels that the stroke touches.
void motion_blur(Image& image, const Stroke& stroke, Workspace& workspace);
// Adds normal noise, truncated to whole levels. If it is `shared`, every channel gets the same.
void add_noise(Image& image, float mean, float deviation, uint64_t key, bool shared, Workspace& workspace);

enum class HoleFill { kConstant, kRandomPixels, kRandomColor };

// `image` is the part `held` of the one in which the holes lie. `fill` has a value per channel.
void fill_holes(Image& image, const Rect& held, const std::vector<Rect>& holes, HoleFill kind, const float* fill,
                uint64_t key, Workspace& workspace);

// opencv_warp.cpp

constexpr int kLongestWarpedSide = 1 << 20;

enum class Filter { kNearest, kLinear, kCubic, kLanczos };
enum class Border { kConstant, kReplicate, kReflect, kWrap, kReflect101 };  // by OpenCV's numbers

struct Warp {
  const double* matrix;  // all of a 3×3 but its last 1, which takes an output pixel's indices to the source's
  bool perspective;
  Filter filter;
  Border border;
  bool coarse;  // whether positions are rounded as before OpenCV 5: to 1/32 of a pixel, or to 1/1024 for the nearest
  const float* fill;  // a value per channel
  int width, height;  // of the whole source
};

// The part of the source that a window of the output is made from.
Rect sources(const Warp& map, const Rect& window);
// `image` is the part `held` of the source, and becomes `window` of the output.
void warp(Image& image, const Warp& map, const Rect& held, const Rect& window, Workspace& workspace);
// Replaces output pixels by their nearest sources. An x becomes -1 where the fill shows.
void find_nearest(const Warp& map, int* xs, int* ys, int count);

}  // namespace pixelpipe::pixels::opencv
