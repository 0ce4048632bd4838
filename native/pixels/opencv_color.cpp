// Changes of colour in OpenCV's arithmetic.
#include <algorithm>
#include <cmath>

#include "exact/loops.h"
#include "pixels/opencv.h"

namespace pixelpipe::pixels::opencv {
namespace {

using exact::Levels;
using exact::LevelsOut;

template <typename Function>
void map_levels(Image& image, Workspace& workspace, Function function) {
  uint8_t table[256];
  for (int level = 0; level < 256; ++level) table[level] = static_cast<uint8_t>(exact::truncated(function(level)));
  if (image.stride != image.width) settle(image, workspace);
  Image out = workspace.next(image);
  for (int c = 0; c < image.planes; ++c) look_up_levels(image.data[c], table, out.data[c], image.area());
  out.mirrored = image.mirrored;
  image = out;
}

PP_INLINE int weighted_grey(int r, int g, int b) { return (r * 9798 + g * 19235 + b * 3735 + (1 << 14)) >> 15; }

template <Grey kMethod>
PP_INLINE void mix_grey(Levels red, Levels green, Levels blue, LevelsOut out, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    const int r = red[i], g = green[i], b = blue[i];
    const int top = std::max(std::max(r, g), b), bottom = std::min(std::min(r, g), b);
    out[i] = static_cast<uint8_t>(kMethod == Grey::kWeighted   ? weighted_grey(r, g, b)
                                  : kMethod == Grey::kMidrange ? (top + bottom) / 2
                                  : kMethod == Grey::kAverage  ? (r + g + b) / 3
                                                               : top);
  }
}

template <Grey kMethod>
void write_grey(const Image& rgb, uint8_t* out) {
  run_loop<mix_grey<kMethod>>(rgb.data[0], rgb.data[1], rgb.data[2], out, rgb.area());
}

PP_INLINE void blend_with_grey(Levels levels, Levels grey, float share, float rest, LevelsOut out, size_t count) {
  for (size_t i = 0; i < count; ++i) out[i] = nearest_level(levels[i] * share + grey[i] * rest);
}

struct Shifts {
  float hue, saturation, value;
};

// OpenCV divides by multiplying with a rounded reciprocal of 12 fractional bits. Floats hold each product exactly.
PP_INLINE float quotient(float dividend, float unit, float divisor) {
  return floored((dividend * rounded(unit * 4096 / (divisor > 1 ? divisor : 1)) + 2048) * (1.f / 4096));
}

// One pixel at a time, the chain of dependent operations would be too long to overlap.
constexpr size_t kBlock = 256;

PP_INLINE void shift_block(Levels red, Levels green, Levels blue, Shifts by, LevelsOut to_red, LevelsOut to_green,
                           LevelsOut to_blue, size_t count) {
  float hues[kBlock], saturations[kBlock], values[kBlock];
  for (size_t i = 0; i < count; ++i) {
    const float r = red[i], g = green[i], b = blue[i];
    const float top = std::max(std::max(r, g), b), range = top - std::min(std::min(r, g), b);
    const float sixths = top == r ? g - b : top == g ? b - r + 2 * range : r - g + 4 * range;
    const float hue = quotient(sixths, 30, range) + by.hue, saturation = quotient(range, 255, top);
    hues[i] = hue < 0 ? hue + 180 : hue >= 180 ? hue - 180 : hue;
    saturations[i] = range == 0 ? 0 : limited(saturation + by.saturation, 0.f, 255.f);
    values[i] = limited(top + by.value, 0.f, 255.f);
  }
  for (size_t i = 0; i < count; ++i) {
    const float sixths = hues[i] * (6.f / 180), s = saturations[i] * (1.f / 255), v = values[i] * (1.f / 255);
    const int sector = static_cast<int>(sixths);
    const float part = sixths - static_cast<float>(sector);
    const int top = static_cast<int>(v * 255), bottom = static_cast<int>(v * (1 - s) * 255);
    const int between = static_cast<int>(v * (1 - s * (sector & 1 ? part : 1 - part)) * 255);
    const auto level = [&](bool strongest, bool weakest) __attribute__((always_inline)) {
      return static_cast<uint8_t>(strongest ? top : weakest ? bottom : between);
    };
    to_red[i] = level((sector == 0) | (sector == 5), (sector == 2) | (sector == 3));
    to_green[i] = level((sector == 1) | (sector == 2), sector > 3);
    to_blue[i] = level((sector == 3) | (sector == 4), sector < 2);
  }
}

}  // namespace

void scale_levels(Image& image, double factor, double offset, Workspace& workspace) {
  map_levels(image, workspace,
             [&](int level) { return level * static_cast<float>(factor) + static_cast<float>(offset); });
}

double mean_level(Image& image, bool of_grey, Workspace& workspace) {
  settle(image, workspace);
  Image summed = image;
  if (of_grey && image.planes == 3) {
    summed.planes = 1;
    write_grey<Grey::kWeighted>(image, summed.data[0] = workspace.temporary<uint8_t>(image.area()));
  }
  uint64_t total = 0;
  for (int c = 0; c < summed.planes; ++c) total += sum_levels(summed.data[c], summed.area());
  return static_cast<double>(total) / static_cast<double>(summed.area() * summed.planes);
}

void gamma(Image& image, double power, Workspace& workspace) {
  map_levels(image, workspace, [&](int level) { return std::pow(level * (1.0 / 255), power) * 255; });
}

void to_grey(Image& image, Grey method, int channels, Workspace& workspace) {
  if (image.planes == 3) {
    settle(image, workspace);
    Image out = image;
    out.planes = 1;
    out = workspace.next(out);
    constexpr decltype(&write_grey<Grey::kWeighted>) kWriters[] = {
        write_grey<Grey::kWeighted>, write_grey<Grey::kMidrange>, write_grey<Grey::kAverage>,
        write_grey<Grey::kBrightest>};
    kWriters[static_cast<int>(method)](image, out.data[0]);
    image = out;
  }
  image.channels = channels;
}

void saturate(Image& image, double factor, Workspace& workspace) {
  if (image.planes == 1) return;
  factor = std::min(factor, 256.0);  // which takes all but grey to an end; with far more, floats would lose the grey
  settle(image, workspace);
  uint8_t* const grey = workspace.temporary<uint8_t>(image.area());
  write_grey<Grey::kWeighted>(image, grey);
  const Image out = workspace.next(image);
  for (int c = 0; c < 3; ++c) {
    run_loop<blend_with_grey>(image.data[c], grey, static_cast<float>(factor), static_cast<float>(1 - factor),
                              out.data[c], image.area());
  }
  image = out;
}

void shift_hsv(Image& image, int hue, int saturation, int value, Workspace& workspace) {
  if (image.planes == 1) {
    return map_levels(image, workspace,
                      [&](int level) { return std::clamp(level + value, 0, 255) * (1.f / 255) * 255; });
  }
  settle(image, workspace);
  const Image out = workspace.next(image);
  const Shifts by{static_cast<float>(hue), static_cast<float>(saturation), static_cast<float>(value)};
  for (size_t at = 0; at < image.area(); at += kBlock) {
    run_loop<shift_block>(image.data[0] + at, image.data[1] + at, image.data[2] + at, by, out.data[0] + at,
                          out.data[1] + at, out.data[2] + at, std::min(kBlock, image.area() - at));
  }
  image = out;
}

}  // namespace pixelpipe::pixels::opencv
