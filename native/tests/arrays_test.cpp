// Levels into other libraries' arrays, at every CPU level, against the plain formulas.
#include "exact/arrays.h"

#include "common/testing.h"

namespace {

using namespace pixelpipe;
using testing::Random;

std::vector<uint8_t> random_levels(Random& random, size_t count) {
  std::vector<uint8_t> levels(count);
  for (uint8_t& level : levels) level = random.between(0, 255);
  return levels;
}

TEST(floats_are_looked_up_at_any_alignment_and_length) {
  Random random(1);
  std::vector<float> table(256);
  for (float& value : table) value = static_cast<float>(random.between(-100000, 100000)) / 977;
  for (int round = 0; round < 200; ++round) {
    const std::vector<uint8_t> levels = random_levels(random, random.between(0, 300));
    std::vector<float> expected(round % 17);
    for (const uint8_t level : levels) expected.push_back(table[level]);
    testing::for_each_level([&] {
      std::vector<float> out(expected.size());
      exact::look_up_floats(levels.data(), table.data(), round % 2, out.data() + round % 17, levels.size());
      CHECK(out == expected);
    });
  }
}

TEST(planes_are_interleaved_with_or_without_gaps_between_rows) {
  Random random(2);
  for (int round = 0; round < 200; ++round) {
    const int channels = random.between(1, 4), height = random.between(1, 5), width = random.between(1, 150);
    const int pitch = width + round % 2 * 3;
    const std::vector<uint8_t> levels = random_levels(random, channels * height * pitch);
    const uint8_t* const data = levels.data();
    std::vector<uint8_t> expected;
    for (int i = 0; i < height * width; ++i) {
      for (int c = 0; c < channels; ++c) expected.push_back(data[(c * height + i / width) * pitch + i % width]);
    }
    testing::for_each_level([&] {
      std::vector<uint8_t> out(expected.size());
      exact::interleave({data, channels, height, width, height * pitch, pitch, 1, data, &levels.back() + 1},
                        out.data());
      CHECK(out == expected);
    });
  }
}

TEST(each_channel_is_rescaled_by_its_own_conversion_in_both_layouts) {
  Random random(3);
  const pixels::Conversion conversions[] = {{1, 0, 255}, {1.f / 255, 0.456f, 0.224f}, {2, -3, 0.7f}, {1, 9, 1}};
  for (int round = 0; round < 200; ++round) {
    const int channels = random.between(1, 4), area = random.between(1, 200);
    const bool interleaved = round % 2;
    const std::vector<uint8_t> levels = random_levels(random, channels * area);
    const std::vector<float> floats(levels.begin(), levels.end());
    std::vector<float> expected;
    for (int i = 0; i < channels * area; ++i) {
      const pixels::Conversion& own = conversions[interleaved ? i % channels : i / area];
      expected.push_back((floats[i] * own.scale - own.mean) / own.deviation);
    }
    testing::for_each_level([&] {
      std::vector<float> of_levels(expected.size()), of_floats(expected.size());
      exact::rescale(levels.data(), conversions, channels, area, interleaved, of_levels.data());
      exact::rescale(floats.data(), conversions, channels, area, interleaved, of_floats.data());
      CHECK(of_levels == expected && of_floats == expected);
    });
  }
}

}  // namespace
