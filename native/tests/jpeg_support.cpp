#include "tests/jpeg_support.h"

#include <algorithm>

#include "codecs/jpeg/kernels.h"

namespace pixelpipe::testing {
namespace {

Bytes samples_of(const JpegComponent& component) {
  const int stride = 8 * component.blocks_across;
  Bytes samples(component.blocks.size() * 64);
  for (size_t i = 0; i < component.blocks.size(); ++i) {
    int16_t block[64], quant[64];
    for (int k = 0; k < 64; ++k) {
      block[jpeg::kSlots[k]] = component.blocks[i][k];
      quant[jpeg::kSlots[k]] = component.quant[k];
    }
    const uint16_t number = 0;
    uint8_t* const corner = &samples[i / component.blocks_across * 8 * stride + i % component.blocks_across * 8];
    jpeg::idct_plain({block, &number, 1, quant, false}, corner, stride);
  }
  return samples;
}

Bytes stretch(const JpegComponent& component, int stretch_x, int stretch_y, int width, int height) {
  const Bytes samples = samples_of(component);
  const int columns = jpeg::shrunk(width, stretch_x), rows = jpeg::shrunk(height, stretch_y);
  const auto at = [&](int x, int y) {
    return samples[std::clamp(y, 0, rows - 1) * 8 * component.blocks_across + std::clamp(x, 0, columns - 1)];
  };
  Bytes pixels;
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      const int u = x / stretch_x, v = y / stretch_y, beside = x % 2 ? u + 1 : u - 1, beyond = y % 2 ? v + 1 : v - 1;
      int value = at(u, v);
      if (stretch_x == 1 && stretch_y == 2) {
        value = (3 * value + at(u, beyond) + 1 + y % 2) / 4;
      } else if (stretch_x == 2 && stretch_y == 1 && columns > 2) {
        value = (3 * value + at(beside, v) + 1 + x % 2) / 4;
      } else if (stretch_x == 2 && stretch_y == 2 && columns > 2) {
        value = (9 * value + 3 * at(beside, v) + 3 * at(u, beyond) + at(beside, beyond) + 8 - x % 2) / 16;
      }
      pixels.push_back(value);
    }
  }
  return pixels;
}

}  // namespace

Picture expected_picture(const Jpeg& jpeg, bool is_ycbcr) {
  Picture picture = {jpeg::Status::kOk, jpeg.spec.width, jpeg.spec.height, {}};
  Sampling most;
  for (const JpegComponent& component : jpeg.components) {
    most = {std::max(most.across, component.sampling.across), std::max(most.down, component.sampling.down)};
  }
  for (const JpegComponent& component : jpeg.components) {
    picture.planes.push_back(stretch(component, most.across / component.sampling.across,
                                     most.down / component.sampling.down, picture.width, picture.height));
  }
  if (is_ycbcr && picture.planes.size() == 3) {
    uint8_t* const rows[3] = {picture.planes[0].data(), picture.planes[1].data(), picture.planes[2].data()};
    jpeg::colour_plain(rows, rows, picture.width * picture.height);
  }
  if (picture.planes.size() == 4) {
    for (int c = 0; c < 3; ++c) {
      for (size_t i = 0; i < picture.planes[c].size(); ++i) {
        const int white = picture.planes[3][i];
        picture.planes[c][i] = white - (2 * (255 - picture.planes[c][i]) * white + 255) / 510;
      }
    }
    picture.planes.pop_back();
  }
  return picture;
}

}  // namespace pixelpipe::testing
