// Steps that change colours. Most come down to a table of 256 levels.
#include <algorithm>
#include <array>
#include <cmath>

#include "common/vectorized.h"
#include "pixels/steps.h"

namespace pixelpipe::pixels {
namespace {

using Table = std::array<uint8_t, 256>;

template <typename Function>
Table tabulate(Function function) {
  Table table;
  for (int level = 0; level < 256; ++level) table[level] = static_cast<uint8_t>(function(level));
  return table;
}

int truncated(float value) { return value > 0 ? static_cast<int>(std::min(value, 255.f)) : 0; }

// `table_for` is given a plane's levels and their count.
template <typename TableFor>
void map_planes(Image& image, Workspace& workspace, TableFor table_for) {
  settle(image, workspace);
  const Image out = workspace.next(image);
  for (int c = 0; c < image.planes; ++c) {
    const Table table = table_for(image.data[c], image.area());
    look_up_levels(image.data[c], table.data(), out.data[c], image.area());
  }
  image = out;
}

template <typename Function>
void map_levels(Image& image, Workspace& workspace, Function function) {
  const Table table = tabulate(function);
  map_planes(image, workspace, [&](const uint8_t*, size_t) { return table; });
}

// `slope` is from 0 to 16.
Ramp ramp_of(double slope, double offset) {
  Ramp ramp;
  double fractions[16];
  for (int low = 0; low < 16; ++low) {
    ramp.steps[low] = static_cast<uint8_t>(low * slope);
    fractions[low] = low * slope - ramp.steps[low];
  }
  const auto count = [&](auto holds) { return static_cast<uint8_t>(std::count_if(fractions, fractions + 16, holds)); };
  for (int i = 0; i < 16; ++i) {
    ramp.ranks[i] = count([&](double fraction) { return fraction <= fractions[i]; });
    const double start = std::clamp(16 * i * slope + offset, -255.0, 255.0);
    const int whole = static_cast<int>(start + 256) - 256;
    ramp.last_ranks[i] = count([&](double fraction) { return fraction < 1 - (start - whole); });
    ramp.least[i] = static_cast<uint8_t>(std::max(-whole, 0));
    ramp.most[i] = static_cast<uint8_t>(std::min(255 - whole, 255));
    ramp.starts[i] = static_cast<uint8_t>(whole);
  }
  return ramp;
}

// For a function that is level * slope + offset but for its roundings. A ramp is quicker than a table, and is used if
// it gives the same for every level.
template <typename Function>
void map_line(Image& image, float slope, double offset, Workspace& workspace, Function function) {
  const auto follow = kernels().follow_ramp;
  if (!follow || slope > 16) return map_levels(image, workspace, function);
  const Ramp ramp = ramp_of(slope, offset);
  Table followed;
  follow(tabulate([](int level) { return level; }).data(), ramp, followed.data(), followed.size());
  if (followed != tabulate(function)) return map_levels(image, workspace, function);
  settle(image, workspace);
  const Image out = workspace.next(image);
  for (int c = 0; c < image.planes; ++c) follow(image.data[c], ramp, out.data[c], image.area());
  image = out;
}

void settle_as_rgb(Image& image, Workspace& workspace) {
  settle(image, workspace);
  image.separate();
}

PP_INLINE void add_up(const uint8_t* __restrict levels, size_t count, uint64_t* total) {
  constexpr size_t kRun = 1 << 16;  // compilers vectorise a 32-bit sum of bytes
  for (size_t start = 0; start < count; start += kRun) {
    int sum = 0;
    for (size_t i = start; i < std::min(start + kRun, count); ++i) sum += levels[i];
    *total += sum;
  }
}

}  // namespace

void look_up_levels(const uint8_t* in, const uint8_t* table, uint8_t* out, size_t count) {
  kernels().look_up(in, table, out, count);
}

uint64_t sum_levels(const uint8_t* levels, size_t count) {
  uint64_t total = 0;
  run_loop<add_up>(levels, count, &total);
  return total;
}

void brightness(Image& image, double factor, Workspace& workspace) {
  const auto slope = static_cast<float>(factor);
  map_line(image, slope, 0, workspace, [&](int level) { return truncated(level * slope); });
}

void contrast(Image& image, double factor, Workspace& workspace) {
  settle(image, workspace);
  Image rgb = image;
  rgb.separate();
  const uint64_t sum =
      image.channels == 3 ? kernels().sum_grey(rgb.data, image.area()) : sum_levels(image.data[0], image.area());
  const float mean = static_cast<float>(sum) / static_cast<float>(image.area()), slope = static_cast<float>(factor);
  // Exact in a double, so that the sum is rounded as torch's fused multiply-add rounds it.
  const double pull = static_cast<double>(mean) * static_cast<float>(1 - factor);
  map_line(image, slope, pull, workspace,
           [&](int level) { return truncated(static_cast<float>(pull + level * slope)); });
}

void saturation(Image& image, double factor, Workspace& workspace) {
  if (image.channels == 1) return;
  settle_as_rgb(image, workspace);
  const Image out = workspace.next(image);
  kernels().saturate(image.data, static_cast<float>(factor), static_cast<float>(1 - factor), out.data, image.area());
  image = out;
}

void hue(Image& image, double turn, Workspace& workspace) {
  if (image.planes == 1) return;
  settle(image, workspace);
  const Image out = workspace.next(image);
  kernels().turn_hue(image.data, static_cast<float>(turn), out.data, image.area());
  image = out;
}

void posterize(Image& image, int bits, Workspace& workspace) {
  map_levels(image, workspace, [&](int level) { return level & (0xff00 >> bits); });
}

void solarize(Image& image, double threshold, Workspace& workspace) {
  map_levels(image, workspace, [&](int level) { return level >= static_cast<float>(threshold) ? 255 - level : level; });
}

void solarize_add(Image& image, int amount, Workspace& workspace) {
  map_levels(image, workspace, [&](int level) { return level < 128 ? std::min(level + amount, 255) : level; });
}

void autocontrast(Image& image, Workspace& workspace) {
  map_planes(image, workspace, [](const uint8_t* levels, size_t count) {
    uint8_t low = 255, high = 0;
    for (size_t i = 0; i < count; ++i) {
      low = std::min(low, levels[i]);
      high = std::max(high, levels[i]);
    }
    const float range = static_cast<float>(high - low) * static_cast<float>(1.0 / 255);
    return tabulate(
        [&](int level) { return low == high ? level : truncated(static_cast<float>(level - low) / range); });
  });
}

void equalize(Image& image, Workspace& workspace) {
  map_planes(image, workspace, [](const uint8_t* levels, size_t count) {
    // Neighbours are often equal, and would wait for each other on a single counter.
    uint32_t counts[4][256] = {};
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
      for (int k = 0; k < 4; ++k) ++counts[k][levels[i + k]];
    }
    for (; i < count; ++i) ++counts[0][levels[i]];
    uint32_t darker[256], seen = 0, below_top = 0;
    for (int level = 0; level < 256; ++level) {
      darker[level] = seen;
      for (const uint32_t* part : counts) seen += part[level];
      if (seen > darker[level]) below_top = darker[level];
    }
    const uint32_t step = below_top / 255;
    return tabulate([&](uint32_t level) { return step ? std::min((darker[level] + step / 2) / step, 255u) : level; });
  });
}

void grayscale(Image& image, int channels, Workspace& workspace) {
  if (image.channels == 3) {
    settle_as_rgb(image, workspace);
    Image out = image;
    out.planes = 1;
    out = workspace.next(out);
    kernels().grey(image.data, out.data[0], image.area());
    image = out;
  }
  image.channels = channels;
}

}  // namespace pixelpipe::pixels
