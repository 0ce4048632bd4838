// Regular files.
#include <algorithm>
#include <cmath>

#include "codecs/jpeg/scanner.h"
#include "common/testing.h"
#include "tests/jpeg_support.h"
#include "tests/jpeg_symbols.h"

using namespace pixelpipe;
using namespace pixelpipe::testing;
using jpeg::Status;
using namespace std::string_literals;

namespace {

// One decoder serves every case, so tables or buffers left over from an earlier image would show.
jpeg::Decoder decoder;

void check_decodes(const JpegSpec& spec, Random& random, int regions = 1) {
  context = std::to_string(spec.width) + "x" + std::to_string(spec.height) + ", luma " +
            std::to_string(spec.sampling[0].across) + "x" + std::to_string(spec.sampling[0].down);
  const Jpeg jpeg = encode(spec, random);
  const Picture expected = expected_picture(jpeg);
  for (const Bytes& plane : expected.planes) digest(plane.data(), plane.size());
  std::vector<Rect> rects = {{0, 0, spec.width, spec.height}};
  for (int i = 0; i < regions; ++i) rects.push_back(random_region(spec.width, spec.height, random));
  for (const Rect& region : rects) {
    for_each_level([&] { CHECK(decode(decoder, jpeg.file, region) == expected.crop(region)); });
  }
}

Bytes adobe(char transform) { return segment(0xEE, "Adobe\0\x64\0\0\0\0"s + transform); }

Bytes operator+(Bytes left, const Bytes& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

}  // namespace

TEST(every_sampling_decodes_at_sizes_around_its_edges) {
  Random random(1);
  JpegSpec spec;
  for (const auto& sampling : all_samplings()) {
    spec.sampling = sampling;
    for (int width : {1, 2, 3, 4, 5, 8, 9, 16, 17, 33}) {
      for (int height : {1, 2, 3, 16, 17, 35}) {
        spec.width = width;
        spec.height = height;
        check_decodes(spec, random);
      }
    }
  }
}

TEST(regions_of_random_files_decode) {
  Random random(2);
  for (int i = 0; i < 150; ++i) check_decodes(random_spec(150, random), random, 3);
}

TEST(every_pixel_decodes_alone) {
  Random random(3);
  JpegSpec spec;
  spec.width = 35;
  spec.height = 34;
  spec.restart_interval = 2;
  const Jpeg jpeg = encode(spec, random);
  const Picture expected = expected_picture(jpeg);
  for (int y = 0; y < spec.height; ++y) {
    for (int x = 0; x < spec.width; ++x) CHECK(decode(decoder, jpeg.file, {x, y, 1, 1}) == expected.crop({x, y, 1, 1}));
  }
}

// Flat blocks fill a lane's log before it reaches the next lane, dense ones keep lanes out of step, and long codes
// stall them.
TEST(streams_of_many_rounds_decode_whether_or_not_lanes_join) {
  Random random(4);
  JpegSpec spec;
  for (Texture texture : {Texture::kFlat, Texture::kSparse, Texture::kPhoto, Texture::kDense}) {
    for (Codes codes : {Codes::kFitted, Codes::kShared, Codes::kLong, Codes::kSkewed}) {
      spec.texture = texture;
      spec.codes = codes;
      spec.width = texture == Texture::kFlat ? 1500 : 700;
      spec.height = texture == Texture::kFlat ? 500 : 150;
      spec.restart_interval = codes == Codes::kShared ? 50 : 0;
      check_decodes(spec, random);
    }
  }
}

// Files with many blocks in an MCU go without escapes, and a coefficient of 10 bits can be too long to follow one.
TEST(long_codes_decode_with_escapes_and_without) {
  Random random(13);
  JpegSpec spec;
  spec.width = 200;
  spec.height = 100;
  spec.codes = Codes::kSkewed;
  spec.texture = Texture::kSparse;
  for (const auto& sampling : all_samplings()) {
    spec.sampling = sampling;
    for (int interval : {0, 0, 3}) {
      spec.restart_interval = interval;
      check_decodes(spec, random);
    }
  }
}

// The same tables, so only the sampling can tell the decoder to build them again.
TEST(escapes_are_not_kept_for_a_file_with_too_many_blocks) {
  // With the typical tables, 00 is a DC difference of 0, 1111111110000010 100000000 is 256 and 1010 ends the block.
  const auto file_of = [](int across, int down) {
    Bytes file = Bytes{0xFF, 0xD8} + segment(0xDB, "\0"s + std::string(64, 1)) +
                 segment(0xC0, "\x08\0\1\0\1\3\1"s + u8(across << 4 | down) + "\0\2\x11\0\3\x11\0"s) +
                 segment(0xDA, "\3\1\0\2\x11\3\x11\0\x3F\0"s);
    BitWriter writer(file);
    for (int block = 0; block < across * down; ++block) {
      for (const auto& [bits, count] : {std::pair{0, 2}, {0xFF82, 16}, {256, 9}, {10, 4}}) writer.put(bits, count);
    }
    writer.put(0, 8);
    writer.pad();
    return file + Bytes{0xFF, 0xD9};
  };
  for (const auto& [across, down] : {std::pair{2, 2}, {4, 2}, {2, 2}}) {
    for_each_level([&, file = file_of(across, down)] {
      CHECK(decode_whole(decoder, file).planes == std::vector<Bytes>(3, Bytes{172}));
    });
  }
}

// If lanes never joined, the pixels would still be right, and would take several times as long.
TEST(most_tokens_of_a_photograph_come_from_lanes_that_started_at_a_guess) {
  Random random(12);
  JpegSpec spec;
  spec.width = 700;
  spec.height = 400;
  const Bytes file = encode(spec, random).file;
  jpeg::Frame frame;
  jpeg::Bitstream stream;
  CHECK(jpeg::Parser(file.data(), file.size(), frame).read_start() == Status::kOk);
  CHECK(stream.load(file.data(), file.size(), frame, jpeg::Lanes::kMaxOverrun) == Status::kOk);
  const auto scanner = std::make_unique<jpeg::Scanner>();
  scanner->start(frame, stream, {{}, 0, frame.mcus(), 0, stream.size() * 8, false, nullptr}, false);
  int guessed = 0, known = 0;
  for (bool ended = false; !ended;) {
    const jpeg::Piece piece = scanner->next(1, 1);
    (piece.first_token > 0 ? guessed : known) += piece.tokens.count;
    ended = piece.events != piece.events_end;
  }
  CHECK(guessed > 2 * known);
}

TEST(the_longest_sides_decode) {
  Random random(5);
  JpegSpec spec;
  spec.texture = Texture::kSparse;
  for (const auto& [width, height] : {std::pair{65500, 2}, {3, 65500}}) {
    spec.width = width;
    spec.height = height;
    check_decodes(spec, random);
  }
}

TEST(markers_and_ids_choose_the_colour_space) {
  const Bytes jfif = segment(0xE0, "JFIF\0\1\1\0\0\1\0\1\0\0"s);
  const struct {
    Bytes segments;
    std::string ids;
    bool is_ycbcr;
  } cases[] = {{{}, "\1\2\3", true},          {{}, "RGB", false},          {{}, "rgb", true},
               {jfif, "RGB", true},           {adobe(0), "\1\2\3", false}, {adobe(1), "RGB", true},
               {adobe(0) + jfif, "RGB", true}};
  Random random(6);
  for (const auto& [segments, ids, is_ycbcr] : cases) {
    JpegSpec spec;
    spec.segments = segments;
    spec.ids = ids;
    const Jpeg jpeg = encode(spec, random);
    CHECK(decode_whole(decoder, jpeg.file) == expected_picture(jpeg, is_ycbcr));
  }
}

TEST(padding_around_markers_and_bytes_after_the_end_change_nothing) {
  Random random(7);
  JpegSpec spec;
  spec.restart_interval = 1;
  spec.segments = Bytes{0xFF, 0xFF} + segment(0xFE, "a comment");
  const Jpeg jpeg = encode(spec, random);
  const Bytes body(jpeg.file.begin(), jpeg.file.end() - 2), end = {0xFF, 0xD9};
  for (const Bytes& tail : {end + jpeg.file, end + Bytes(100), Bytes(70, 0xFF) + end, Bytes{0xFF, 0xD1} + end}) {
    for_each_level([&] { CHECK(decode_whole(decoder, body + tail) == expected_picture(jpeg)); });
  }
}

TEST(a_motion_jpeg_frame_needs_no_huffman_tables) {
  // Luma is 100 100 1010 (a DC difference of 4, then the end of the block); each chroma block is 00 00.
  const Bytes file = Bytes{0xFF, 0xD8} + segment(0xDB, "\0"s + std::string(64, 8)) +
                     segment(0xC0, "\x08\0\1\0\1\3\1\x11\0\2\x11\0\3\x11\0"s) +
                     segment(0xDA, "\3\1\0\2\x11\3\x11\0\x3F\0"s) + Bytes{0x92, 0x80, 0x3F, 0xFF, 0xD9};
  CHECK(decode_whole(decoder, file).planes == std::vector<Bytes>(3, Bytes{132}));
}

TEST(the_header_gives_the_size) {
  Random random(8);
  JpegSpec spec;
  spec.segments = segment(0xE1, "Exif\0\0II*"s) + segment(0xE1, "http://ns.adobe.com/xap/1.0/\0<x/>"s);
  const Jpeg jpeg = encode(spec, random);
  jpeg::Header header;
  CHECK(jpeg::read_header(jpeg.file.data(), jpeg.scan_offset, header) == Status::kOk);
  CHECK(header.width == 17 && header.height == 11 && header.colours == 3);
}

TEST(a_shrunk_image_is_the_mean_of_the_full_one) {
  Random random(9);
  JpegSpec spec;
  spec.width = 1104;
  spec.height = 32;
  spec.segments = adobe(0);
  for (const Sampling& luma : {Sampling{1, 1}, {2, 2}}) {
    spec.sampling[0] = luma;
    const Jpeg jpeg = encode(spec, random);
    const Bytes full = expected_picture(jpeg, false).planes[0];
    for (int shrink : {2, 4, 8}) {
      const Picture small = decode_whole(decoder, jpeg.file, shrink);
      CHECK(small.status == Status::kOk);
      double bias = 0, error = 0;
      for (int i = 0; i < small.width * small.height; ++i) {
        const uint8_t* corner = &full[(i / small.width * spec.width + i % small.width) * shrink];
        double sum = 0;
        for (int j = 0; j < shrink * shrink; ++j) sum += corner[j / shrink * spec.width + j % shrink];
        const double difference = small.planes[0][i] - sum / shrink / shrink;
        // At 1/8 the mean is taken before samples are clamped.
        CHECK(std::abs(difference) <= (shrink == 8 ? 16 : 1));
        bias += difference;
        error += std::abs(difference);
      }
      CHECK(std::abs(bias) < 0.15 * small.planes[0].size() && error < 1.0 * small.planes[0].size());
    }
  }
}

TEST(shrunk_regions_agree_with_the_whole_at_every_level) {
  Random random(10);
  for (int i = 0; i < 150; ++i) {
    const JpegSpec spec = random_spec(120, random);
    const Jpeg jpeg = encode(spec, random);
    const int shrink = 2 << i % 3;
    const Picture whole = decode_whole(decoder, jpeg.file, shrink);
    CHECK(whole.status == Status::kOk);
    for (const Bytes& plane : whole.planes) digest(plane.data(), plane.size());
    const Rect region = random_region(whole.width, whole.height, random);
    for_each_level([&] { CHECK(decode(decoder, jpeg.file, region, shrink) == whole.crop(region)); });
  }
}

TEST(requests_that_do_not_fit_are_refused) {
  Random random(11);
  const Bytes file = encode({}, random).file;
  for (const Rect& region :
       {Rect{-1, 0, 2, 2}, {0, -1, 2, 2}, {16, 0, 2, 2}, {0, 10, 2, 2}, {0, 0, 0, 2}, {INT32_MAX, 0, 2, 2}}) {
    CHECK(decode(decoder, file, region).status == Status::kBadRequest);
  }
  CHECK(decode(decoder, file, {0, 0, 10, 1}, 2).status == Status::kBadRequest);
  CHECK(decode(decoder, file, {0, 0, 1, 1}, 3).status == Status::kBadRequest);
  const Plane empty[3] = {};
  CHECK(decoder.decode(file.data(), file.size(), {{0, 0, 1, 1}}, empty) == Status::kBadRequest);
}
