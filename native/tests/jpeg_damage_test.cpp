// Irregular and damaged files: each gives a status, and none gives a wrong access.
#include <algorithm>

#include "common/testing.h"
#include "tests/jpeg_support.h"

using namespace pixelpipe;
using namespace pixelpipe::testing;
using jpeg::Status;

namespace {

jpeg::Decoder decoder;

Jpeg sample(int restart_interval = 0) {
  Random random(1);
  JpegSpec spec;
  spec.width = 70;
  spec.height = 50;
  spec.restart_interval = restart_interval;
  return encode(spec, random);
}

size_t find_marker(const Bytes& file, uint8_t marker) {
  const uint8_t pattern[] = {0xFF, marker};
  return std::search(file.begin(), file.end(), pattern, pattern + 2) - file.begin();
}

// The file with one byte changed, counted from a marker's 0xFF.
Bytes patched(Bytes file, uint8_t marker, int offset, uint8_t value) {
  file.at(find_marker(file, marker) + offset) = value;
  return file;
}

Bytes spliced(Bytes file, size_t at, size_t removed, const Bytes& added) {
  file.insert(file.erase(file.begin() + at, file.begin() + at + removed), added.begin(), added.end());
  return file;
}

bool gives(const Bytes& file, Status status) {
  bool always = true;
  for_each_level([&] { always &= decode_whole(decoder, file).status == status; });
  return always;
}

Bytes mutated(const Jpeg& jpeg, Random& random) {
  Bytes file = jpeg.file;
  for (int count = random.between(1, 3); count > 0; --count) {
    const int last = random.between(0, 2) ? file.size() - 1 : std::min(jpeg.scan_offset, file.size() - 1);
    const size_t at = random.between(0, last);
    const uint8_t byte = random.next();
    switch (random.between(0, 6)) {
      case 0:
        file = spliced(file, at, std::min<size_t>(byte % 20, file.size() - at - 1), {});
        break;
      case 1:
        file = spliced(file, at, 0, Bytes(1 + byte % 5, byte));
        break;
      case 2:
        file = spliced(file, at, 0, {0xFF, static_cast<uint8_t>(byte % 2 ? 0 : 0xD0 + byte % 11)});
        break;
      case 3:
        file[at] = byte;
        break;
      default:
        file[at] ^= 1 << byte % 8;
    }
  }
  return file;
}

}  // namespace

TEST(other_formats_are_not_jpegs) {
  CHECK(gives({}, Status::kOtherFormat));
  CHECK(gives({0x89, 'P', 'N', 'G'}, Status::kOtherFormat));
}

TEST(other_kinds_of_jpeg_are_unsupported) {
  const Bytes file = sample().file;
  CHECK(gives(file, Status::kOk));
  CHECK(gives(patched(file, 0xC0, 1, 0xC2), Status::kCorrupt));       // progressive, but its scan is not
  CHECK(gives(patched(file, 0xC0, 1, 0xC9), Status::kUnsupported));   // arithmetic
  CHECK(gives(patched(file, 0xC0, 4, 12), Status::kUnsupported));     // 12 bits
  CHECK(gives(patched(file, 0xC0, 6, 0), Status::kUnsupported));      // height given after the scan
  CHECK(gives(patched(file, 0xC0, 11, 0x44), Status::kUnsupported));  // 18 blocks in an MCU
  CHECK(gives(patched(file, 0xC0, 14, 0x31), Status::kUnsupported));  // 2 to 3 sampling
  CHECK(gives(patched(file, 0xDA, 12, 5), Status::kUnsupported));     // a band of coefficients
  CHECK(gives(spliced(file, find_marker(file, 0xDA), 14, segment(0xDA, {1, 1, 0, 0, 63, 0})), Status::kUnsupported));

  Random random(2);
  JpegSpec two_components;
  two_components.sampling.resize(2);
  CHECK(gives(encode(two_components, random).file, Status::kUnsupported));
}

TEST(a_file_cut_anywhere_is_truncated_even_below_the_region) {
  for (int restart_interval : {0, 3}) {
    const Bytes file = sample(restart_interval).file;
    for (size_t size = 3; size < file.size(); ++size) {
      const Bytes cut(file.begin(), file.begin() + size);
      for_each_level([&] { CHECK(decode(decoder, cut, {0, 0, 1, 1}).status == Status::kTruncated); });
    }
  }
}

TEST(data_that_ends_early_is_corrupt_despite_an_end_marker) {
  const Jpeg jpeg = sample();
  for (size_t size = jpeg.scan_offset; size < jpeg.file.size() - 2; size += size + 60 < jpeg.file.size() ? 37 : 1) {
    CHECK(gives(spliced(jpeg.file, size, jpeg.file.size() - 2 - size, {}), Status::kCorrupt));
  }
}

TEST(bad_tables_are_corrupt) {
  const Bytes file = sample().file;
  const size_t scan = find_marker(file, 0xDA);
  const auto with_dc_table = [&](char codes_of_one_bit, const std::string& symbols) {
    return spliced(file, scan, 0, segment(0xC4, std::string{0, codes_of_one_bit} + std::string(15, 0) + symbols));
  };
  CHECK(gives(with_dc_table(3, "\1\2\3"), Status::kCorrupt));  // more codes than fit
  CHECK(gives(with_dc_table(2, "\1\2"), Status::kCorrupt));    // a code of all ones
  CHECK(gives(with_dc_table(1, "\x10"), Status::kCorrupt));    // a difference of 16 bits
  CHECK(gives(with_dc_table(0, ""), Status::kCorrupt));
  CHECK(gives(patched(file, 0xC0, 12, 3), Status::kCorrupt));    // no such quantisation table
  CHECK(gives(patched(file, 0xDA, 6, 0x22), Status::kCorrupt));  // no such Huffman table
}

TEST(bad_codes_and_stray_markers_are_corrupt) {
  const Jpeg jpeg = sample();
  const size_t middle = (jpeg.scan_offset + jpeg.file.size()) / 2;
  CHECK(gives(spliced(jpeg.file, middle, 0, {0xFF, 0, 0xFF, 0, 0xFF, 0, 0xFF, 0, 0xFF, 0, 0xFF, 0}), Status::kCorrupt));
  for (uint8_t marker : {0xD0, 0xC4, 0xDA, 0xD8, 0xD9}) {
    CHECK(gives(spliced(jpeg.file, middle, 0, {0xFF, marker}), Status::kCorrupt));
  }
  CHECK(gives(spliced(jpeg.file, middle, 0, {0xFF, 0xFF, 0}), Status::kCorrupt));
}

TEST(restart_markers_that_are_missing_misplaced_or_out_of_order_are_corrupt) {
  const Bytes file = sample(3).file;
  const size_t second = find_marker(file, 0xD1);
  CHECK(gives(file, Status::kOk));
  CHECK(gives(patched(file, 0xD1, 1, 0xD2), Status::kCorrupt));
  CHECK(gives(spliced(file, second, 2, {}), Status::kCorrupt));
  CHECK(gives(spliced(file, second - 1, 1, {}), Status::kCorrupt));
  CHECK(gives(spliced(file, second, 0, Bytes(40)), Status::kCorrupt));
  CHECK(gives(spliced(file, second + 2, find_marker(file, 0xD2) - second - 2, {}), Status::kCorrupt));
  CHECK(gives(patched(file, 0xDD, 5, 4), Status::kCorrupt));
}

TEST(coefficients_on_which_decoders_disagree_are_corrupt) {
  Random random(3);
  JpegSpec spec;
  spec.texture = Texture::kHuge;
  CHECK(gives(encode(spec, random).file, Status::kCorrupt));
}

TEST(a_small_file_that_declares_a_huge_image_is_refused_at_its_end) {
  const Bytes file = patched(patched(sample().file, 0xC0, 5, 0xFF), 0xC0, 7, 0xFF);
  CHECK(decode(decoder, file, {65000, 65000, 8, 8}).status == Status::kCorrupt);
}

TEST(mutated_files_decode_alike_at_every_level_or_not_at_all) {
  Random random(4);
  int decoded = 0, refused = 0;
  for (int i = 0; i < 150; ++i) {
    const Jpeg jpeg = encode(random_spec(i % 10 ? 50 : 200, random), random);
    for (int j = 0; j < 12; ++j) {
      Status status;
      const char* violation = find_inconsistency(decoder, mutated(jpeg, random), random, status);
      context = violation ? violation : "";
      CHECK(!violation);
      digest(&status, sizeof status);
      ++(status == Status::kOk ? decoded : refused);
    }
  }
  CHECK(decoded > 100 && refused > 100);
}
