#include <algorithm>
#include <cmath>

#include "exact/loops.h"
#include "exact/steps.h"
#include "pixels/steps.h"

namespace pixelpipe::exact {
namespace {

PP_INLINE void blend_plane(Levels base, Levels levels, float share, LevelsOut out, size_t count) {
  for (size_t i = 0; i < count; ++i) out[i] = blended(base[i], levels[i], share);
}

PP_INLINE void rgb_to_hsv(Levels red, Levels green, Levels blue, LevelsOut hues, LevelsOut saturations,
                          LevelsOut values, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    const float r = red[i], g = green[i], b = blue[i];
    const float top = std::max(std::max(r, g), b), range = top - std::min(std::min(r, g), b);
    const float divisor = range == 0 ? 1 : range;
    // The hue lies between the two other primaries, by how far each falls short of the strongest.
    const float ahead = top == r ? b : top == g ? r : g, behind = top == r ? g : top == g ? b : r;
    const float primary = top == r ? 0 : top == g ? 2 : 4;
    const auto sixths = static_cast<float>(static_cast<double>(primary) + (top - ahead) / divisor -
                                           static_cast<double>((top - behind) / divisor));
    const double turns = sixths * (1.0 / 6) + 1;
    const auto hue = static_cast<float>(turns - std::floor(turns));
    hues[i] = static_cast<uint8_t>(static_cast<int>(hue * 255.0));
    saturations[i] = static_cast<uint8_t>(static_cast<int>(range / (top == 0 ? 1 : top) * 255.0));
    values[i] = static_cast<uint8_t>(static_cast<int>(top));
  }
}

PP_INLINE void hsv_to_rgb(Levels hues, Levels saturations, Levels values, LevelsOut red, LevelsOut green,
                          LevelsOut blue, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    const int sixths = hues[i] * 6, sector = (sixths + 1) * 257 >> 16;  // over 255
    const float s = saturations[i], v = values[i];
    const float part = static_cast<float>(sixths - sector * 255) / 255, depth = s / 255;
    const double falls = sector & 1, dip = falls * (depth * part) + (1 - falls) * (depth * (1.0 - part));
    const int top = values[i], between = static_cast<int>(v * (1 - dip) + 0.5);
    const int floor = static_cast<int>(v * (255 - s) * (1.f / 255) + 0.5f);
    // Each mask has a bit for each sector in which the primary is strongest, or weakest.
    const auto level = [&](int strongest, int weakest) __attribute__((always_inline)) {
      return between + ((top - between) & -(strongest >> sector & 1)) + ((floor - between) & -(weakest >> sector & 1));
    };
    red[i] = static_cast<uint8_t>(level(0b1100001, 0b0001100));
    green[i] = static_cast<uint8_t>(level(0b0000110, 0b0110000));
    blue[i] = static_cast<uint8_t>(level(0b0011000, 0b1000011));
  }
}

template <auto kLoop>
void convert(Image& image, Workspace& workspace) {
  pixels::settle(image, workspace);
  image.separate();
  const Image out = workspace.next(image);
  run_loop<kLoop>(image.data[0], image.data[1], image.data[2], out.data[0], out.data[1], out.data[2], image.area());
  image = out;
}

}  // namespace

void look_up(Image& image, const float* tables, Workspace& workspace) {
  pixels::settle(image, workspace);
  if (!std::equal(tables + 256, tables + 256 * image.channels, tables)) image.separate();
  const Image out = workspace.next(image);
  for (int c = 0; c < image.planes; ++c) {
    uint8_t table[256];
    std::transform(tables + 256 * c, tables + 256 * (c + 1), table, pixels::to_level);
    pixels::look_up_levels(image.data[c], table, out.data[c], image.area());
  }
  image = out;
}

void to_grey(Image& image, Workspace& workspace) {
  image.channels = 1;
  if (image.planes == 1) return;
  image.channels = 3;
  pixels::settle(image, workspace);
  Image out = image;
  out.channels = out.planes = 1;
  out = workspace.next(out);
  pixels::kernels().pillow_grey(image.data, out.data[0], image.area());
  image = out;
}

void contrast(Image& image, float share, Workspace& workspace) {
  pixels::settle(image, workspace);
  const uint8_t* grey = image.data[0];
  if (image.planes == 3) {
    uint8_t* const mixed = workspace.temporary<uint8_t>(image.area());
    pixels::kernels().pillow_grey(image.data, mixed, image.area());
    grey = mixed;
  }
  const uint64_t total = pixels::sum_levels(grey, image.area());
  const int mean = static_cast<int>(static_cast<double>(total) / static_cast<double>(image.area()) + 0.5);
  blend_with_level(image, mean, share, workspace);
}

void blend_with_level(Image& image, int base, float share, Workspace& workspace) {
  pixels::settle(image, workspace);
  uint8_t table[256];
  for (int level = 0; level < 256; ++level) table[level] = blended(base, level, share);
  const Image out = workspace.next(image);
  for (int c = 0; c < image.planes; ++c) pixels::look_up_levels(image.data[c], table, out.data[c], image.area());
  image = out;
}

void saturate(Image& image, float share, Workspace& workspace) {
  if (image.planes == 1) return;
  pixels::settle(image, workspace);
  uint8_t* const grey = workspace.temporary<uint8_t>(image.area());
  pixels::kernels().pillow_grey(image.data, grey, image.area());
  const Image out = workspace.next(image);
  for (int c = 0; c < 3; ++c) run_loop<blend_plane>(grey, image.data[c], share, out.data[c], image.area());
  image = out;
}

void to_hsv(Image& image, Workspace& workspace) { convert<rgb_to_hsv>(image, workspace); }

void from_hsv(Image& image, Workspace& workspace) { convert<hsv_to_rgb>(image, workspace); }

}  // namespace pixelpipe::exact
