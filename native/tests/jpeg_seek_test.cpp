// Seek points save work, and change no result.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "codecs/jpeg/lanes.h"
#include "codecs/jpeg/seek_points.h"
#include "common/testing.h"
#include "tests/jpeg_support.h"

using namespace pixelpipe;
using namespace pixelpipe::testing;
using codecs::SeekTable;

namespace {

constexpr size_t kAmple = 1 << 20;
constexpr Rect kLastPixel = {399, 159, 1, 1}, kMiddle = {150, 60, 90, 50};

jpeg::Decoder decoder;

Jpeg photo(int seed) {
  Random random(seed);
  JpegSpec spec;
  spec.width = kLastPixel.right();
  spec.height = kLastPixel.bottom();
  return encode(spec, random);
}

Picture decode_with(SeekTable& table, const Bytes& file, const Rect& region, jpeg::Decoder& by = decoder) {
  return decode(by, file, region, 1, codecs::Content::kColour, &table);
}

// The share of a file's codes that has to be read for 4×3 MCUs in the middle of a photo.
double share_read(SeekTable& table, const Bytes& file) {
  jpeg::Frame frame;
  jpeg::Bitstream stream, excerpt;
  CHECK(jpeg::Parser(file.data(), file.size(), frame).read_start() == jpeg::Status::kOk);
  CHECK(stream.load(file.data(), file.size(), frame, jpeg::Lanes::kMaxOverrun) == jpeg::Status::kOk);
  const Rect mcus = {10, 4, 4, 3};
  jpeg::SeekPoints points;
  points.start(&table, file.data(), file.size(), frame, stream, mcus);
  const std::optional<jpeg::Span> known = points.cut(mcus, jpeg::Lanes::kMaxOverrun, excerpt);
  const jpeg::Span span = known && known->mcus.height == mcus.height ? *known : points.seek(mcus);
  return (span.to - span.from) / 8.0 / stream.size();
}

// Wide enough for points, and with restart markers that allow them or none.
JpegSpec spec_for_points(Random& random) {
  JpegSpec spec = random_spec(100, random);
  spec.width += 150;
  const int across = codecs::shrunk(spec.width, spec.sampling.size() == 1 ? 8 : 8 * spec.sampling[0].across);
  if (random.between(0, 5)) spec.restart_interval = across * std::max(0, random.between(-2, 3));
  return spec;
}

}  // namespace

TEST(a_file_that_was_passed_once_is_read_only_around_the_region) {
  const Bytes file = photo(1).file;
  SeekTable table(kAmple);
  CHECK(share_read(table, file) == 1);
  decode_with(table, file, kLastPixel);
  CHECK(share_read(table, file) < 0.2);
}

TEST(a_table_that_is_half_full_gives_fewer_points_which_still_skip_rows) {
  const Bytes file = photo(1).file;
  SeekTable table(kAmple);
  const size_t half = table.find(file.data(), 1, kAmple / 16).count * sizeof(SeekTable::Word);
  decode_with(table, file, kLastPixel);
  CHECK(table.bytes_used() - half < file.size() / 150 && share_read(table, file) < 0.4);
}

TEST(regions_of_random_files_decode_as_they_do_without_points) {
  Random random(2);
  for (int i = 0; i < 40; ++i) {
    context = "file " + std::to_string(i);
    CHECK(!seek_points_change_a_result(decoder, encode(spec_for_points(random), random).file, random, 8));
  }
}

TEST(damage_counts_as_it_does_without_points) {
  Random random(3);
  for (int i = 0; i < 40; ++i) {
    context = "file " + std::to_string(i);
    Jpeg jpeg = encode(spec_for_points(random), random);
    jpeg.file[random.between(jpeg.scan_offset, jpeg.file.size() - 3)] ^= 1 << random.between(0, 7);
    CHECK(!seek_points_change_a_result(decoder, jpeg.file, random, 8));
  }
}

TEST(bytes_before_a_restart_marker_count_though_a_region_once_ended_there) {
  Random random(7);
  JpegSpec spec = photo(7).spec;
  spec.restart_interval = spec.width / 16;
  Bytes file = encode(spec, random).file;
  const uint8_t after_third_row[] = {0xFF, 0xD2};
  file.insert(std::search(file.begin(), file.end(), after_third_row, after_third_row + 2), 40, 0);
  SeekTable table(kAmple);
  for (const int y : {40, 56}) CHECK(decode_with(table, file, {kLastPixel.left, y, 1, 1}).status == jpeg::Status::kOk);
  CHECK(decode_with(table, file, {150, 40, 20, 17}).status == jpeg::Status::kCorrupt);
}

TEST(a_file_that_changes_by_one_bit_finds_no_points) {
  const Bytes file = photo(4).file;
  SeekTable table(kAmple);
  const SeekTable::Word* const own = table.find(file.data(), file.size(), 1).words;
  Random random(4);
  for (int i = 0; i < 300; ++i) {
    Bytes changed = file;
    changed[i < 40 ? file.size() - 1 - i : random.between(0, file.size() - 1)] ^= 1 << i % 8;
    CHECK(table.find(changed.data(), changed.size(), 1).words != own);
  }
  Bytes longer = file;
  longer.push_back(0);
  CHECK(table.find(longer.data(), longer.size(), 1).words != own);
  CHECK(table.find(file.data(), file.size(), 1).words == own);
}

TEST(a_full_table_keeps_what_it_has_and_takes_no_more) {
  constexpr size_t kLimit = 2000;
  SeekTable table(kLimit);
  for (int seed = 0; seed < 8; ++seed) {
    const Bytes file = photo(seed).file;
    decode_with(table, file, kLastPixel);
    CHECK(decode_with(table, file, kMiddle) == decode(decoder, file, kMiddle));
  }
  CHECK(table.bytes_used() <= kLimit);
  CHECK(share_read(table, photo(0).file) < 0.2 && share_read(table, photo(7).file) == 1);
}

TEST(points_that_a_forked_process_notes_outlive_it) {
  const Bytes file = photo(5).file;
  SeekTable table(kAmple);
  const pid_t child = ::fork();
  if (child == 0) ::_exit(decode_with(table, file, kLastPixel).status != jpeg::Status::kOk);
  int status = 1;
  CHECK(::waitpid(child, &status, 0) == child && status == 0);
  CHECK(share_read(table, file) < 0.2);
}

TEST(threads_share_a_table) {
  const Jpeg jpeg = photo(6);
  const Picture expected = decode_whole(decoder, jpeg.file);
  SeekTable table(kAmple);
  std::atomic<int> wrong{0};
  std::vector<std::thread> threads;
  for (int seed = 0; seed < 3; ++seed) {
    threads.emplace_back([&, seed] {
      jpeg::Decoder own;
      Random random(seed);
      for (int i = 0; i < 15; ++i) {
        const Rect region = random_region(expected.width, expected.height, random);
        wrong += !(decode_with(table, jpeg.file, region, own) == expected.crop(region));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(wrong == 0);
}
