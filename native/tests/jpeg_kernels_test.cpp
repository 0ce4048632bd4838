// The kernels on their own, against the mathematics and against their plain forms.
#include <algorithm>
#include <cmath>

#include "codecs/jpeg/kernels.h"
#include "common/testing.h"

using namespace pixelpipe;
using namespace pixelpipe::jpeg;
using namespace pixelpipe::testing;

namespace {

using Bytes = std::vector<uint8_t>;

struct Block {
  alignas(64) int16_t values[kBlockSize] = {};
  alignas(64) int16_t quant[kBlockSize];

  Block() { std::fill_n(quant, kBlockSize, 1); }

  // Empty if it is refused.
  Bytes transform(Idct* idct, bool mostly_flat = false) const {
    const uint16_t number = 0;
    uint8_t rows[8][8 + kRowSlack];
    Bytes samples;
    if (!idct({values, &number, 1, quant, mostly_flat}, rows[0], sizeof rows[0])) return samples;
    for (const auto& row : rows) samples.insert(samples.end(), row, row + 8);
    return samples;
  }
};

double basis(int frequency, int x) {
  return frequency ? std::cos((2 * x + 1) * frequency * std::acos(-1.0) / 16) / 2 : std::sqrt(0.125);
}

}  // namespace

TEST(the_zigzag_starts_and_ends_as_the_standard_draws_it) {
  const auto slot = [](int row, int column) {
    const auto rank = [](int frequency) {
      return std::find(kFrequencyOrder, kFrequencyOrder + 8, frequency) - kFrequencyOrder;
    };
    return slot_at(rank(row), rank(column));
  };
  CHECK(kSlots[0] == slot(0, 0) && kSlots[1] == slot(0, 1) && kSlots[2] == slot(1, 0) && kSlots[3] == slot(2, 0));
  CHECK(kSlots[28] == slot(0, 7) && kSlots[35] == slot(7, 0) && kSlots[62] == slot(7, 6) && kSlots[63] == slot(7, 7));
}

TEST(the_idct_is_within_one_level_of_its_definition) {
  Random random(1);
  for (int i = 0; i < 100; ++i) {
    Block block;
    for (int16_t& value : block.values) value = random.between(-i, i);
    const Bytes samples = block.transform(idct_plain);
    for (int at = 0; at < 64; ++at) {
      double exact = 128;
      for (int j = 0; j < 64; ++j) {
        exact += block.values[slot_at(j / 8, j % 8)] * basis(kFrequencyOrder[j / 8], at / 8) *
                 basis(kFrequencyOrder[j % 8], at % 8);
      }
      CHECK(std::abs(samples.at(at) - std::clamp(exact, 0.0, 255.0)) < 1);
    }
  }
}

TEST(every_idct_gives_and_refuses_the_same_up_to_the_largest_coefficients) {
  Random random(2);
  int refused = 0;
  for (int i = 0; i < 6000; ++i) {
    Block block;
    const int limit = (4 << i % 14) - 1;
    for (int count = 1 << i % 9; count > 0; --count) {
      const int slot = i % 9 ? random.between(0, 63) : 0;
      block.values[slot] = random.between(-limit - 1, limit);
      block.quant[slot] = random.between(1, 3);
    }
    const Bytes expected = block.transform(idct_plain);
    refused += expected.empty();
    digest(expected.data(), expected.size());
    for_each_level([&] { CHECK(block.transform(kernels().idct, i % 5 > 0) == expected); });
  }
  CHECK(refused > 1000 && refused < 5000);
}

TEST(every_idct_keeps_flat_and_other_blocks_of_a_row_apart) {
  constexpr uint16_t kNumbers[] = {4, 0, 3, 1, 2};
  constexpr int kStride = 8 * 5 + kRowSlack;
  Random random(4);
  for (int i = 0; i < 400; ++i) {
    alignas(64) int16_t blocks[5][kBlockSize] = {};
    for (int16_t* block : blocks) block[0] = random.between(-1100, 1100);
    for (int16_t* block : blocks) {
      if (random.between(0, 2) == 0) block[random.between(1, 63)] = 90;
    }
    const Block steps;
    const BlockRow row = {blocks[0], kNumbers, 1 + i % 5, steps.quant, i % 4 > 0};
    uint8_t expected[8][kStride];
    CHECK(idct_plain(row, expected[0], kStride));
    for_each_level([&] {
      uint8_t samples[8][kStride] = {};
      CHECK(kernels().idct(row, samples[0], kStride));
      for (int y = 0; y < 8; ++y) CHECK(std::equal(samples[y], samples[y] + 8 * row.count, expected[y]));
    });
  }
}

TEST(flat_blocks_are_refused_from_the_same_value_on) {
  for (int dc : {-32768, -4096, -4095, 4095, 4096, 32767}) {
    Block block;
    block.values[0] = dc;
    for_each_level([&] { CHECK(block.transform(kernels().idct, true).empty() == (std::abs(dc) >= 4096)); });
  }
}

TEST(colours_follow_the_jfif_matrix_for_every_chroma) {
  constexpr int kCount = 256 * 256;
  Bytes y(kCount), cb(kCount), cr(kCount);
  for (int luma : {0, 100, 255}) {
    for (int i = 0; i < kCount; ++i) y[i] = luma, cb[i] = i % 256, cr[i] = i / 256;
    const auto convert = [&](Colour* colour) {
      Bytes rgb(3 * kCount);
      const uint8_t* const in[3] = {y.data(), cb.data(), cr.data()};
      uint8_t* const out[3] = {&rgb[0], &rgb[kCount], &rgb[2 * kCount]};
      colour(in, out, kCount);
      return rgb;
    };
    const Bytes expected = convert(colour_plain);
    for_each_level([&] { CHECK(convert(kernels().colour) == expected); });
    for (int i = 0; i < kCount; ++i) {
      const double u = cb[i] - 128, v = cr[i] - 128;
      const double exact[3] = {luma + 1.402 * v, luma - 0.344136 * u - 0.714136 * v, luma + 1.772 * u};
      for (int c = 0; c < 3; ++c) CHECK(std::abs(expected[c * kCount + i] - std::clamp(exact[c], 0.0, 255.0)) < 0.51);
    }
  }
}

TEST(unstuffing_stops_at_a_marker_in_any_position) {
  Random random(3);
  for (int size = 0; size < 400; ++size) {
    Bytes data(size), stuffed;
    for (uint8_t& byte : data) {
      byte = random.between(0, 3) ? random.between(0, 1) : 0xFF;
      stuffed.push_back(byte);
      if (byte == 0xFF) stuffed.push_back(0);
    }
    const size_t marker = stuffed.size();
    stuffed.push_back(0xFF);
    stuffed.resize(stuffed.size() + size % 3 * 50, 0xD9);
    for_each_level([&] {
      Bytes copy(stuffed.size());
      const uint8_t* in = stuffed.data();
      uint8_t* out = copy.data();
      kernels().unstuff(in, in + stuffed.size(), out);
      CHECK(in == &stuffed[marker] && Bytes(copy.data(), out) == data);
    });
  }
}
