#include "tests/jpeg_support.h"

#include <algorithm>

#include "codecs/jpeg/kernels.h"

namespace pixelpipe::testing {
namespace {

// Of a larger image, which a few changed bytes can declare, only the top left corner is decoded.
constexpr int kMaxSide = 1200;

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

Picture Picture::crop(const Rect& region) const {
  Picture part = {status, region.width, region.height, {}};
  for (const Bytes& plane : planes) {
    Bytes& out = part.planes.emplace_back();
    for (int y = region.top; y < region.bottom(); ++y) {
      out.insert(out.end(), plane.begin() + y * width + region.left, plane.begin() + y * width + region.right());
    }
  }
  return part;
}

Picture decode(jpeg::Decoder& decoder, const Bytes& file, const Rect& region, int shrink) {
  const Bytes exact = file;  // has no spare capacity to hide a read past the end
  jpeg::Header header;
  const bool is_grey =
      jpeg::read_header(exact.data(), exact.size(), header) == jpeg::Status::kOk && header.components == 1;
  Picture picture = {jpeg::Status::kOk, region.width, region.height, {}};
  picture.planes.assign(is_grey ? 1 : 3, Bytes(region.width * region.height));
  std::vector<Plane> planes;
  for (Bytes& plane : picture.planes) planes.push_back({plane.data(), region.width, region.width, region.height});
  picture.status = decoder.decode(exact.data(), exact.size(), region, shrink, planes.data());
  if (picture.status != jpeg::Status::kOk) picture.planes.clear();
  return picture;
}

Picture decode_whole(jpeg::Decoder& decoder, const Bytes& file, int shrink) {
  jpeg::Header header;
  jpeg::read_header(file.data(), file.size(), header);
  const auto side = [&](int full) { return jpeg::shrunk(std::min(full, kMaxSide), shrink); };
  return decode(decoder, file, {0, 0, side(header.width), side(header.height)}, shrink);
}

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
  return picture;
}

Rect random_region(int width, int height, Random& random) {
  Rect region;
  region.left = random.between(0, width - 1);
  region.top = random.between(0, height - 1);
  region.width = random.between(1, width - region.left);
  region.height = random.between(1, height - region.top);
  return region;
}

const char* find_inconsistency(jpeg::Decoder& decoder, const Bytes& file, Random& random, jpeg::Status& status) {
  const int shrink = 1 << std::max(0, random.between(-2, 3));
  set_cpu_level(Level::kPlain);
  const Picture whole = decode_whole(decoder, file, shrink);
  status = whole.status;
  const Rect region = random_region(std::max(whole.width, 1), std::max(whole.height, 1), random);
  const Picture part = decode(decoder, file, region, shrink);
  if (status == jpeg::Status::kOk && !(part == whole.crop(region))) return "a region differs from the whole";
  for (Level level : supported_levels()) {
    if (level == Level::kPlain) continue;
    set_cpu_level(level);
    if (!(decode_whole(decoder, file, shrink) == whole)) return "the levels differ on the whole";
    if (!(decode(decoder, file, region, shrink) == part)) return "the levels differ on a region";
  }
  return nullptr;
}

}  // namespace pixelpipe::testing
