// Motion blur, noise and holes.
#include <algorithm>
#include <cstring>

#include "exact/loops.h"
#include "pixels/keys.h"
#include "pixels/opencv.h"

namespace pixelpipe::pixels::opencv {
namespace {

using exact::Levels;
using exact::LevelsOut;

constexpr int kBlock = 512;

// `count` is at most kBlock. The reads go on to a whole vector, so that a row has no scalar tail.
PP_INLINE void average_taps(Levels in, const std::ptrdiff_t* offsets, int taps, LevelsOut out, int count) {
  uint16_t sums[kBlock];
  count = (count + kSlack - 1) / kSlack * kSlack;
  for (int i = 0; i < count; ++i) sums[i] = in[offsets[0] + i];
  for (int k = 1; k < taps; ++k) {
    const uint8_t* const tap = in + offsets[k];
    for (int i = 0; i < count; ++i) sums[i] += tap[i];
  }
  const float weight = 1 / static_cast<float>(taps);
  for (int i = 0; i < count; ++i) out[i] = static_cast<uint8_t>(static_cast<int>(rounded(sums[i] * weight)));
}

PP_INLINE uint32_t scrambled(uint32_t counter, uint64_t key) {
  uint32_t bits = counter + static_cast<uint32_t>(key);
  bits = (bits ^ bits >> 16) * 0x7feb352d ^ static_cast<uint32_t>(key >> 32);
  bits = (bits ^ bits >> 15) * 0x846ca68b;
  return bits ^ bits >> 16;
}

// Within 0.002, by a cubic on the mantissa.
PP_INLINE float rough_log2(float value) {
  int32_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  const float m = static_cast<float>(bits & 0x7fffff) * 0x1p-23f + 1;
  return static_cast<float>((bits >> 23) - 127) + (((0.153937f * m - 1.029631f) * m + 3.010985f) * m - 2.133965f);
}

// The normal quantile of a uniform u in (-1, 1) is u times a smooth function of -log(1 - u²). This is a least-squares
// fit of that function, within 0.002 out to 5.4 deviations.
PP_INLINE float normal_of(uint32_t bits) {
  const float u = static_cast<float>(static_cast<int32_t>(bits) >> 7 | 1) * 0x1p-24f;
  const float w = -rough_log2((1 - u) * (1 + u));
  constexpr float kTerms[] = {-3.550257e-6f, 1.15522e-4f, -1.778931e-3f, 9.031862e-3f, 0.2268587f, 1.253326f};
  float sum = 4.28262e-8f;
  for (float term : kTerms) sum = sum * w + term;
  return u * sum;
}

PP_INLINE void add_noise_to(Levels in, uint64_t key, float mean, float deviation, LevelsOut out, int count) {
  for (int i = 0; i < count; ++i) {
    const int level = in[i] + static_cast<int>(normal_of(scrambled(i, key)) * deviation + mean);
    out[i] = static_cast<uint8_t>(std::min(std::max(level, 0), 255));
  }
}

}  // namespace

void motion_blur(Image& image, const Stroke& stroke, Workspace& workspace) {
  const int size = stroke.size, radius = size / 2, width = image.width, height = image.height;
  continue_edges(image, {0, 0, width, height}, width, height,
                 {-radius, -radius, width + 2 * radius, height + 2 * radius}, Edge::kReflect, workspace);
  std::vector<std::ptrdiff_t> offsets;
  for (int k = 0; k < size; ++k) {
    const double along = k + 1 == size ? stroke.end : k * ((stroke.end - stroke.start) / (size - 1)) + stroke.start;
    const auto place = [&](double direction, double shift) {
      return static_cast<int>(rounded(limited(radius + direction * along + shift, 0.0, size - 1.0)));
    };
    offsets.push_back(place(stroke.down, stroke.shift_y) * image.stride + place(stroke.across, stroke.shift_x));
  }
  offsets.erase(std::unique(offsets.begin(), offsets.end()), offsets.end());  // a line never returns to a pixel
  const Image out = workspace.next(image, width, height);
  for (int c = 0; c < image.planes; ++c) {
    for (int y = 0; y < height; ++y) {
      for (int x = 0; x < width; x += kBlock) {
        run_loop<average_taps>(image.plane(c).row(y) + x, offsets.data(), static_cast<int>(offsets.size()),
                               out.plane(c).row(y) + x, std::min(kBlock, width - x));
      }
    }
  }
  image = out;
}

void add_noise(Image& image, float mean, float deviation, uint64_t key, bool shared, Workspace& workspace) {
  constexpr size_t kRun = 1 << 12;  // values that share a key
  settle(image, workspace);
  if (!shared) image.separate();
  const Image out = workspace.next(image);
  for (int c = 0; c < image.planes; ++c) {
    for (size_t at = 0; at < image.area(); at += kRun) {
      run_loop<add_noise_to>(image.data[c] + at, fold(fold(key, shared ? 0 : c), at), mean, deviation, out.data[c] + at,
                             static_cast<int>(std::min(kRun, image.area() - at)));
    }
  }
  image = out;
}

void fill_holes(Image& image, const Rect& held, const std::vector<Rect>& holes, HoleFill kind, const float* fill,
                uint64_t key, Workspace& workspace) {
  image.separate();
  surround(image, 0, 0, image.width, image.height, fill, workspace);  // a copy that is ours to change
  for (size_t number = 0; number < holes.size(); ++number) {
    const Rect& hole = holes[number];
    const int left = std::max(hole.left, held.left), count = std::min(hole.right(), held.right()) - left;
    for (int c = 0; c < image.planes && count > 0; ++c) {
      const uint64_t own = fold(fold(key, number), c);
      for (int y = std::max(hole.top, held.top); y < std::min(hole.bottom(), held.bottom()); ++y) {
        uint8_t* const to = image.plane(c).row(y - held.top) + (left - held.left);
        if (kind != HoleFill::kRandomPixels) {
          std::memset(to, kind == HoleFill::kConstant ? to_level(fill[c]) : static_cast<uint8_t>(own), count);
          continue;
        }
        const uint64_t of_row = fold(own, y);
        for (int x = 0; x < count; ++x) to[x] = static_cast<uint8_t>(scrambled(left + x, of_row));
      }
    }
  }
}

}  // namespace pixelpipe::pixels::opencv
