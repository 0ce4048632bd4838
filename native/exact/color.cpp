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

PP_INLINE void rgb_to_hsv(Levels red, Levels green, Levels blue, LevelsOut hues, LevelsOut saturations, LevelsOut values,
                          size_t count) {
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

// The exact values are whole numbers over 255², so none is near enough to a half for Pillow's rounding errors to count.
PP_INLINE void hsv_to_rgb(Levels hues, Levels saturations, Levels values, LevelsOut red, LevelsOut green, LevelsOut blue,
                          size_t count) {
  for (size_t i = 0; i < count; ++i) {
    const uint32_t sixths = hues[i] * 6u, s = saturations[i], v = values[i];
    const uint32_t sector = sixths / 255, part = sixths - sector * 255;
    const uint32_t floor = (v * (255 - s) + 127) / 255;
    const uint32_t between = (v * (255 * 255 - s * (sector % 2 ? part : 255 - part)) + 255 * 255 / 2) / (255 * 255);
    red[i] = static_cast<uint8_t>((sector == 1) | (sector == 4) ? between : sector - 2 < 2 ? floor : v);
    green[i] = static_cast<uint8_t>(sector - 1 < 2 ? v : sector - 4 < 2 ? floor : between);
    blue[i] = static_cast<uint8_t>(sector - 3 < 2 ? v : (sector == 2) | (sector == 5) ? between : floor);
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
