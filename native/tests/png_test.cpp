#include "codecs/decoder.h"
#include "codecs/png/decoder.h"
#include "common/testing.h"
#include "tests/png_encoder.h"

using namespace pixelpipe;
using namespace pixelpipe::testing;
using codecs::Content;
using codecs::Status;

namespace {

const bool kHasLibrary = (png::use_library(&storing_library()), true);
png::Decoder decoder;  // shared, so that anything left over from one image meets the next

constexpr size_t kAfterHeader = 33;

Bytes with(Bytes file, size_t at, const Bytes& more) {
  file.insert(file.begin() + at, more.begin(), more.end());
  return file;
}

Bytes with_size(Bytes file, uint32_t width, uint32_t height) {
  Bytes fields(file.begin() + 16, file.begin() + 29);
  for (int i = 0; i < 4; ++i) fields[i] = width >> (24 - 8 * i), fields[4 + i] = height >> (24 - 8 * i);
  const Bytes header = chunk("IHDR", fields);
  std::copy(header.begin(), header.end(), file.begin() + 8);
  return file;
}

Status status_of(const Bytes& file) { return decode_whole(decoder, file).status; }

void check_regions(const Png& png, Content content, Random& random) {
  const Picture expected = png.picture(content);
  const Rect region = random_region(png.spec.width, png.spec.height, random);
  const Rect all = {0, 0, png.spec.width, png.spec.height};
  for_each_level([&] {
    CHECK(decode(decoder, png.file, all, 1, content) == expected);
    CHECK(decode(decoder, png.file, region, 1, content) == expected.crop(region));
  });
  digest(expected.planes[0].data(), expected.planes[0].size());
}

}  // namespace

TEST(every_kind_of_png_gives_its_samples_in_any_region) {
  Random random(1);
  for (int i = 0; i < 300; ++i) {
    context = "case " + std::to_string(i);
    const PngSpec spec = random_png_spec(i % 2 ? 12 : 60, random);
    const bool has_ids = spec.type == png::kGrey || spec.type == png::kIndexed;
    const auto content = static_cast<Content>(random.between(0, 1 + has_ids));
    check_regions(encode(spec, random), content, random);
    if (spec.depth == 16) check_regions(encode(spec, random), Content::kSamples, random);
  }
}

TEST(a_png_of_several_strips_and_large_chunks_decodes) {
  Random random(2);
  for (int chunk_size : {50'000, 200'000}) {
    check_regions(encode({1100, 85, png::kRgb, 8, false, false, chunk_size}, random), Content::kColour, random);
  }
}

TEST(no_changed_bit_and_no_cut_gives_other_pixels) {
  Random random(3);
  const Png png = encode({9, 18, png::kIndexed, 4, false, true, 40}, random);
  const Rect top = {0, 0, 9, 3};
  for (size_t at = 0; at < png.file.size(); ++at) {
    context = "byte " + std::to_string(at);
    CHECK(status_of({png.file.begin(), png.file.begin() + at}) == (at < 8 ? Status::kOtherFormat : Status::kTruncated));
    Bytes file = png.file;
    file[at] ^= 1 << at % 8;
    CHECK(status_of(file) != Status::kOk);
    const Picture part = decode(decoder, file, top);
    CHECK(part.status != Status::kOk || part == png.picture(Content::kColour).crop(top));
  }
}

TEST(irregular_pngs_are_refused) {
  Random random(4);
  const Bytes file = encode(PngSpec{}, random).file;
  const size_t last = file.size() - 12;
  CHECK(status_of(with(file, last, chunk("teXt", {1, 2}))) == Status::kOk);
  CHECK(status_of(with(file, kAfterHeader, chunk("IDAT", {}))) == Status::kOk);
  CHECK(status_of(with(file, kAfterHeader, chunk("acTL", Bytes(8)))) == Status::kUnsupported);
  CHECK(status_of(with(file, kAfterHeader, chunk("NEWs", {}))) == Status::kUnsupported);
  CHECK(status_of(with(file, kAfterHeader, chunk("tRNS", Bytes(5)))) == Status::kCorrupt);
  CHECK(status_of(with(file, last, chunk("tRNS", Bytes(6)))) == Status::kCorrupt);
  CHECK(status_of(with(file, last, chunk("IDAT", {0}))) == Status::kCorrupt);
  CHECK(status_of(with_size(file, 17, 10)) == Status::kCorrupt);
  CHECK(status_of(with_size(file, 17, 12)) == Status::kCorrupt);
  CHECK(status_of(with_size(file, 0, 11)) == Status::kCorrupt);
  CHECK(status_of(with_size(file, 1u << 31, 1u << 31)) == Status::kUnsupported);
  CHECK(status_of(encode({5, 5, png::kGrey, 8, false, false, 99, 5}, random).file) == Status::kCorrupt);
  CHECK(decode(decoder, file, {0, 0, 5, 5}, 2).status == Status::kBadRequest);
  CHECK(decode(decoder, file, {0, 7, 5, 5}).status == Status::kBadRequest);
}

TEST(a_png_too_short_for_its_size_is_refused_from_its_header) {
  Random random(5);
  const Bytes file = encode(PngSpec{}, random).file, huge = with_size(file, 22000, 22000);
  codecs::Header header;
  CHECK(codecs::probe(file.data(), file.size(), file.size(), header) == Status::kOk);
  CHECK(codecs::probe(huge.data(), huge.size(), huge.size(), header) == Status::kCorrupt);
}
