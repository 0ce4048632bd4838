// Steps that mix each pixel with its neighbours.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "pixels/steps.h"

namespace pixelpipe::pixels {
namespace {

// Half of a Gaussian, from the middle outwards, without the taps that cannot change a level.
std::vector<float> gaussian(int size, double sigma) {
  std::vector<double> heights{1};
  double total = 1;
  for (int k = 1; k <= size / 2; ++k) {
    const double height = std::exp(-0.5 * (k / sigma) * (k / sigma));
    if (height < 1e-4) break;
    heights.push_back(height);
    total += 2 * height;
  }
  std::vector<float> weights;
  for (double height : heights) weights.push_back(static_cast<float>(height / total));
  return weights;
}

// A box that has a third of a Gaussian's variance. Its two end taps count in part. It is worked out in
// Pillow's types and order, which gives Pillow's bytes.
struct Box {
  int radius;
  uint32_t inner, outer;

  explicit Box(float sigma) {
    const float variance = sigma * sigma / 3;
    const auto length = static_cast<float>(std::sqrt(12.0 * variance + 1));
    const auto whole = static_cast<float>(std::floor((length - 1.0) / 2));
    const float part =
        (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) / (6 * (variance - (whole + 1) * (whole + 1)));
    const float reach = std::max(whole + part, 0.f);
    radius = static_cast<int>(reach);
    inner = static_cast<uint32_t>(0x1p24f / (reach * 2 + 1));
    outer = ((1 << 24) - (2 * radius + 1) * inner) / 2;
  }
};

void box_down(Image& image, const Box& box, Workspace& workspace) {
  settle(image, workspace);
  const int reach = box.radius + 1;
  std::vector<const uint8_t*> rows(2 * static_cast<size_t>(reach) + 1);
  const Image out = workspace.next(image);
  for (int c = 0; c < image.planes; ++c) {
    for (int y = 0, count; y < image.height; y += count) {
      for (int k = -reach; k <= reach; ++k)
        rows[k + reach] = image.plane(c).row(std::clamp(y + k, 0, image.height - 1));
      count = y == reach ? std::max(image.height - 2 * reach, 1) : 1;  // the rows that reach no edge are one run
      kernels().box_row(&rows[reach], box.radius, box.inner, box.outer, out.plane(c).row(y), count * image.width);
    }
  }
  image = out;
}

}  // namespace

void sharpness(Image& image, double factor, Workspace& workspace) {
  const int width = image.width, height = image.height;
  if (width <= 2 || height <= 2) return;
  Image out = workspace.next(image);
  for (int c = 0; c < image.planes; ++c) {
    for (int y = 0; y < height; ++y) {
      const uint8_t* from = image.plane(c).row(y);
      uint8_t* to = out.plane(c).row(y);
      if (y == 0 || y == height - 1) {
        std::memcpy(to, from, width);
        continue;
      }
      kernels().sharpen_row(from + 1, image.stride, static_cast<float>(1 - factor), to + 1, width - 2);
      to[0] = from[0];
      to[width - 1] = from[width - 1];
    }
  }
  out.mirrored = image.mirrored;
  image = out;
}

void blur(Image& image, int kernel_width, int kernel_height, double sigma_x, double sigma_y, Workspace& workspace) {
  const std::vector<float> across = gaussian(kernel_width, sigma_x), down = gaussian(kernel_height, sigma_y);
  const int reach_x = static_cast<int>(across.size()) - 1, reach_y = static_cast<int>(down.size()) - 1;
  if (reach_x == 0 && reach_y == 0) return;
  const int width = image.width, height = image.height;
  std::vector<int> margins;
  for (int k = 1; k <= reach_x; ++k) {
    for (int x : {-k, width - 1 + k}) margins.insert(margins.end(), {x, continued(x, width, Edge::kReflect)});
  }
  std::vector<const uint8_t*> rows(height + kBlurRows + 2 * static_cast<size_t>(reach_y));
  const int margin = (reach_x + 15) / 16 * 16;  // so that each line starts a cache line
  const std::ptrdiff_t pitch = (width + 2 * std::ptrdiff_t{margin} + kSlack + 15) / 16 * 16;
  float* const floats = workspace.temporary<float>(kBlurRows * pitch);
  std::memset(floats, 0, kBlurRows * pitch * sizeof(float));  // leftovers could be denormals, which are slow
  Image out = workspace.next(image);
  const Kernels& kernel = kernels();
  for (int c = 0; c < image.planes; ++c) {
    for (int y = -reach_y; y < height + kBlurRows + reach_y; ++y) {
      rows[y + reach_y] = image.plane(c).row(continued(y, height, Edge::kReflect));
    }
    for (int top = 0; top < height; top += kBlurRows) {
      const PlaneOf<float> lines{floats + margin, pitch, width, std::min(kBlurRows, height - top)};
      kernel.blur_down(&rows[top + reach_y], down.data(), reach_y, lines);
      for (size_t i = 0; i < margins.size(); i += 2) {
        for (int y = 0; y < kBlurRows; ++y) lines.row(y)[margins[i]] = lines.row(y)[margins[i + 1]];
      }
      kernel.blur_across(lines, across.data(), reach_x, {out.plane(c).row(top), out.stride, width, lines.height});
    }
  }
  out.mirrored = image.mirrored;
  image = out;
}

void box_blur(Image& image, double sigma_x, double sigma_y, Workspace& workspace) {
  for (const double sigma : {sigma_x, sigma_y}) {
    const Box box(static_cast<float>(sigma));
    transpose(image, workspace);
    for (int pass = 0; pass < 3; ++pass) box_down(image, box, workspace);
  }
}

}  // namespace pixelpipe::pixels
