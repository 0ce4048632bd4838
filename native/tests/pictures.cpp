#include "tests/pictures.h"

#include <algorithm>

#include "codecs/seek_table.h"
#include "common/cpu.h"

namespace pixelpipe::testing {
namespace {

using codecs::Content;
using codecs::Status;

// Of a larger image, which a few changed bytes can declare, only the top left corner is decoded.
constexpr int kMaxSide = 1200;

codecs::Header header_of(const codecs::Codec& codec, const Bytes& file) {
  codecs::Header header;
  codec.probe(file.data(), file.size(), header);
  return header;
}

}  // namespace

Picture Picture::crop(const Rect& region) const {
  Picture part = {status, region.width, region.height, {}};
  for (const Bytes& plane : planes) {
    Bytes& out = part.planes.emplace_back();
    const size_t bytes = plane.size() / (width * height);
    for (int y = region.top; y < region.bottom(); ++y) {
      const auto row = plane.begin() + y * width * bytes;
      out.insert(out.end(), row + region.left * bytes, row + region.right() * bytes);
    }
  }
  return part;
}

Picture decode(codecs::Codec& codec, const Bytes& file, const Rect& region, int shrink, Content content,
               codecs::SeekTable* seek_table) {
  const Bytes exact = file;  // has no spare capacity to hide a read past the end
  Picture picture = {Status::kOk, region.width, region.height, {}};
  const int row_bytes = region.width * pixel_bytes(content);
  picture.planes.assign(header_of(codec, exact).planes(content), Bytes(row_bytes * region.height));
  std::vector<Plane> planes;
  for (Bytes& plane : picture.planes) planes.push_back({plane.data(), row_bytes, row_bytes, region.height});
  const Status status = codec.decode(exact.data(), exact.size(), {region, shrink, content, seek_table}, planes.data());
  picture.status = status == Status::kDim ? Status::kOk : status;
  if (picture.status != Status::kOk) picture.planes.clear();
  return picture;
}

Picture decode_whole(codecs::Codec& codec, const Bytes& file, int shrink, Content content) {
  const codecs::Header header = header_of(codec, file);
  const auto side = [&](int full) { return codecs::shrunk(std::min(full, kMaxSide), shrink); };
  return decode(codec, file, {0, 0, side(header.width), side(header.height)}, shrink, content);
}

Rect random_region(int width, int height, Random& random) {
  Rect region;
  region.left = random.between(0, width - 1);
  region.top = random.between(0, height - 1);
  region.width = random.between(1, width - region.left);
  region.height = random.between(1, height - region.top);
  return region;
}

const char* find_inconsistency(codecs::Codec& codec, const Bytes& file, Random& random, Status& status) {
  const codecs::Header header = header_of(codec, file);
  const int shrink = std::min(1 << std::max(0, random.between(-2, 3)), header.largest_shrink);
  // In colour, ids may be refused for a region and given for the whole.
  auto content = static_cast<Content>(random.between(0, header.colours == 1 ? 2 : 1));
  if (header.deep_channels && random.between(0, 1)) content = Content::kSamples;
  set_cpu_level(Level::kPlain);
  const Picture whole = decode_whole(codec, file, shrink, content);
  status = whole.status;
  const Rect region = random_region(std::max(whole.width, 1), std::max(whole.height, 1), random);
  const Picture part = decode(codec, file, region, shrink, content);
  if (status == Status::kOk && !(part == whole.crop(region))) return "a region differs from the whole";
  for (Level level : supported_levels()) {
    if (level == Level::kPlain) continue;
    set_cpu_level(level);
    if (!(decode_whole(codec, file, shrink, content) == whole)) return "the levels differ on the whole";
    if (!(decode(codec, file, region, shrink, content) == part)) return "the levels differ on a region";
  }
  return nullptr;
}

bool seek_points_change_a_result(codecs::Codec& codec, const Bytes& file, Random& random, int regions) {
  const codecs::Header header = header_of(codec, file);
  codecs::SeekTable table(1 << 16);
  table.find(file.data(), 0, random.between(0, 1) * random.between(0, 6000));  // a fuller table gives fewer points
  const std::vector<Level> levels = supported_levels();
  for (int i = 0; i < regions; ++i) {
    set_cpu_level(levels[random.between(0, static_cast<int>(levels.size()) - 1)]);
    const int shrink = std::min(1 << std::max(0, random.between(-4, 3)), header.largest_shrink);
    const auto side = [&](int full) { return codecs::shrunk(std::clamp(full, 1, kMaxSide), shrink); };
    const Rect region = random_region(side(header.width), side(header.height), random);
    if (!(decode(codec, file, region, shrink, Content::kColour, &table) == decode(codec, file, region, shrink)))
      return true;
  }
  return false;
}

}  // namespace pixelpipe::testing
