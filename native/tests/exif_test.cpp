#include "run/exif.h"

#include "common/testing.h"

namespace {

using namespace pixelpipe;

// Big-endian, with two entries: the width, and an orientation of 6.
const std::vector<uint8_t> kExif = {
    'M', 'M',  0, 42, 0, 0, 0, 8, 0, 2,         //
    1,   0,    0, 4,  0, 0, 0, 1, 0, 0, 0, 99,  //
    1,   0x12, 0, 3,  0, 0, 0, 1, 0, 6, 0, 0,
};

// Takes a copy of exactly the right size, so that a sanitizer sees a read past its end.
int orientation(std::vector<uint8_t> bytes, bool xmp = false) {
  jpeg::Header header;
  (xmp ? header.xmp : header.exif) = {0, bytes.size()};
  return run::orientation_of(bytes.data(), header);
}

}  // namespace

TEST(an_orientation_counts_only_if_it_is_all_there) {
  const std::string xmp = "tiff:Orientation tiff:Orientation=\"8";
  for (size_t size = 0; size <= kExif.size(); ++size) {
    CHECK(orientation({kExif.begin(), kExif.begin() + size}) == (size == kExif.size() ? 6 : 1));
  }
  for (size_t size = 0; size <= xmp.size(); ++size) {
    CHECK(orientation({xmp.begin(), xmp.begin() + size}, true) == (size == xmp.size() ? 8 : 1));
  }
}

TEST(any_damage_still_gives_an_orientation) {
  for (size_t at = 0; at < kExif.size(); ++at) {
    for (int value = 0; value < 256; ++value) {
      std::vector<uint8_t> damaged = kExif;
      damaged[at] = static_cast<uint8_t>(value);
      const int found = orientation(damaged);
      CHECK(found >= 1 && found <= 8);
    }
  }
}
