#include <algorithm>

#include "common/testing.h"
#include "tests/jpeg_support.h"

using namespace pixelpipe;
using namespace pixelpipe::testing;
using jpeg::Status;

namespace {

jpeg::Decoder decoder;  // shared, so that anything left over from one image meets the next

Jpeg random_progressive(int max_side, Random& random) {
  JpegSpec spec = random_spec(max_side, random);
  spec.progressive = true;
  return encode(spec, random);
}

// Where each scan's marker is.
std::vector<size_t> scans_in(const Bytes& file) {
  std::vector<size_t> found;
  for (size_t at = 0; at + 2 < file.size(); ++at) {
    if (file[at] == 0xFF && file[at + 1] == 0xDA) found.push_back(at);
  }
  return found;
}

}  // namespace

TEST(any_order_of_scans_gives_the_picture_in_any_region) {
  Random random(1);
  for (int i = 0; i < 120; ++i) {
    context = "case " + std::to_string(i);
    const Jpeg jpeg = random_progressive(i % 20 ? 50 : 250, random);
    const Picture expected = expected_picture(jpeg);
    const Rect region = random_region(expected.width, expected.height, random);
    for_each_level([&] {
      CHECK(decode_whole(decoder, jpeg.file) == expected);
      CHECK(decode(decoder, jpeg.file, region) == expected.crop(region));
    });
    for (int shrink : {2, 4, 8}) {
      const Picture small = decode_whole(decoder, jpeg.file, shrink);
      CHECK(small.status == Status::kOk);
      const Rect part = random_region(small.width, small.height, random);
      CHECK(decode(decoder, jpeg.file, part, shrink) == small.crop(part));
      digest(small.planes[0].data(), small.planes[0].size());
    }
  }
}

TEST(a_progressive_file_that_is_cut_anywhere_is_refused) {
  Random random(2);
  const Bytes file = random_progressive(20, random).file;
  for (size_t size = 3; size < file.size(); ++size) {
    CHECK(decode(decoder, {file.begin(), file.begin() + size}, {0, 0, 1, 1}).status == Status::kTruncated);
  }
}

TEST(scans_that_do_not_fit_together_are_refused) {
  Random random(3);
  const Bytes file = random_progressive(20, random).file;
  const std::vector<size_t> scans = scans_in(file);
  Bytes doubled = file, unfinished(file.begin(), file.begin() + scans[1]);
  doubled.insert(doubled.end() - 2, file.begin() + scans.back(), file.end() - 2);
  unfinished.insert(unfinished.end(), file.end() - 2, file.end());
  CHECK(decode_whole(decoder, doubled).status == Status::kCorrupt);
  CHECK(decode_whole(decoder, unfinished).status == Status::kUnsupported);
}

TEST(damaged_progressive_files_decode_alike_at_every_level_and_in_every_region) {
  Random random(4);
  int refused = 0;
  for (int i = 0; i < 30; ++i) {
    const Bytes clean = random_progressive(30, random).file;
    for (int j = 0; j < 15; ++j) {
      context = "case " + std::to_string(i) + ", change " + std::to_string(j);
      Bytes file = clean;
      const int at = random.between(scans_in(clean)[0], clean.size() - 1);
      file[at] ^= 1 << random.between(0, 7);
      Status status;
      CHECK(!find_inconsistency(decoder, file, random, status));
      digest(&status, sizeof status);
      refused += status != Status::kOk;
    }
  }
  CHECK(refused > 50 && refused < 400);
}
