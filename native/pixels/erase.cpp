#include <algorithm>

#include "pixels/steps.h"

namespace pixelpipe::pixels {
namespace {

// Calls fill(channel, offset in its plane, values' index in the patch, count) for each row of the patch in the image.
template <typename Fill>
void for_each_row(const Rect& rect, int channels, int width, int height, Fill fill) {
  const int count = std::min(rect.right(), width) - rect.left;
  for (int c = 0; c < channels && count > 0; ++c) {
    for (int y = rect.top; y < std::min(rect.bottom(), height); ++y) {
      const uint64_t index = (static_cast<uint64_t>(c) * rect.height + (y - rect.top)) * rect.width;
      fill(c, static_cast<size_t>(y) * width + rect.left, index, count);
    }
  }
}

// What fills all of a channel's patch, if it has values or is flat.
float value_of(const Patch& patch, int channel) {
  if (patch.values) return patch.values[channel];
  float value;
  kernels().noise(patch.key, channel, &value, 1);
  return value;
}

}  // namespace

void erase(Image& image, const Patch& patch, Workspace& workspace) {
  constexpr float kNoFill[kMaxChannels] = {};
  image.separate();
  surround(image, 0, 0, image.width, image.height, kNoFill, workspace);  // a copy that is ours to change
  float* noise = workspace.temporary<float>(image.width);
  for_each_row(patch.rect, image.planes, image.width, image.height, [&](int c, size_t at, uint64_t index, int count) {
    if (patch.values || patch.flat) {
      std::fill_n(image.data[c] + at, count, to_level(value_of(patch, c)));
    } else {
      kernels().noise(patch.key, index, noise, count);
      std::transform(noise, noise + count, image.data[c] + at, to_level);
    }
  });
}

void erase(float* planes, int channels, int width, int height, const Patch& patch) {
  for_each_row(patch.rect, channels, width, height, [&](int c, size_t at, uint64_t index, int count) {
    float* to = planes + static_cast<size_t>(c) * width * height + at;
    if (patch.values || patch.flat) {
      std::fill_n(to, count, value_of(patch, c));
    } else {
      kernels().noise(patch.key, index, to, count);
    }
  });
}

}  // namespace pixelpipe::pixels
