// OpenCV's steps at every CPU level, on windows and on masks. tests/adapters/ checks them against Albumentations.
#include <algorithm>
#include <cmath>

#include "common/testing.h"
#include "pixels/patches.h"
#include "run/batch.h"
#include "run/planes.h"

namespace {

using namespace pixelpipe;
using Bytes = std::vector<uint8_t>;

constexpr int kKinds = 12, kGeometricKinds = 3;

// A random image and a program, with the shape that the program has reached.
struct Case {
  testing::Random random;
  int channels, height, width;
  Bytes levels;
  pixels::Array array;
  run::Program program;

  Case(uint64_t seed, bool is_mask) : random(seed) {
    testing::context = "seed " + std::to_string(seed);
    channels = program.channels = is_mask ? 1 : random.between(0, 2) ? 3 : random.between(1, 4);
    height = random.between(1, 40);
    width = random.between(1, seed % 8 ? 70 : 600);
    levels.resize(static_cast<size_t>(channels) * height * width);
    for (uint8_t& level : levels) level = seed % 5 ? random.between(0, 255) : 255 * random.between(0, 1);
    array = {levels.data(), channels, height, width, height * width, width, 1, levels.data(), &levels.back() + 1};
    for (int left = random.between(1, 3); left > 0; --left) {
      if (random.between(0, 2) == 0) add(random.between(0, 1) ? "hflip" : "vflip", {});
      add_step(random.between(0, (is_mask || random.between(0, 1) ? kGeometricKinds : kKinds) - 1), is_mask);
    }
  }

  double whole(int low, int high) { return random.between(low, high); }
  double real(double low, double high) { return low + (high - low) * random.between(0, 1000) / 1000; }

  // Braces evaluate from left to right, so every compiler draws the same arguments.
  void add(const char* name, const std::vector<double>& values, bool fills = false) {
    run::Step& step = program.steps.emplace_back();
    step.operation = run::operation_named(name);
    step.arguments.assign(values.begin(), values.end());
    for (int c = 0; fills && c < channels; ++c) step.constants.push_back(static_cast<float>(whole(0, 255)));
  }

  void add_step(int kind, bool is_mask) {
    if (kind < 2) height = random.between(1, 50), width = random.between(1, 150);
    const double rows = height, columns = width;
    if (kind == 0) return add("opencv_resize", {rows, columns, whole(0, is_mask ? 2 : 6)});
    if (kind == 1) {
      std::vector<double> values{rows, columns, is_mask ? 0 : whole(0, 3), whole(0, 9)};
      for (int axis = 0; axis < 2; ++axis) values.insert(values.end(), {real(-1, 1), real(-1, 1), real(-20, 60)});
      if (random.between(0, 2) == 0) values.insert(values.end(), {real(-0.02, 0.02), real(-0.02, 0.02)});
      return add("opencv_warp", values, true);
    }
    if (kind == 2) {
      std::vector<double> values{is_mask ? 0 : whole(0, 2), whole(-9, 9), whole(0, 9)};
      for (int left = random.between(0, 4); left > 0; --left) {
        values.insert(values.end(), {whole(0, height), whole(0, width), whole(0, 20), whole(0, 40)});
      }
      return add("holes", values, true);
    }
    if (kind == 3) return add("scale_levels", {real(-1, 2), real(-90, 90)});
    if (kind == 4) return add("scale_with_mean", {real(0, 2), real(-1, 1)});
    if (kind == 5) return add("gamma", {real(0.3, 3)});
    if (kind == 6) return add("add_noise", {real(-9, 9), real(0, 80), whole(-9, 9), whole(0, 9), whole(0, 1)});
    if (kind == 7 || channels % 2 == 0) {
      return add("motion_blur",
                 {2 * whole(1, 9) + 1, real(-9, 0), real(0, 9), real(-1, 1), real(-1, 1), real(-3, 3), real(-3, 3)});
    }
    if (kind == 8) return add("opencv_contrast", {real(0, 2)});
    if (kind == 9) return add("opencv_saturation", {real(0, 2)});
    if (kind == 10) return add("shift_hsv", {whole(0, 179), whole(-99, 99), whole(-99, 99)});
    channels = random.between(0, 1) ? 3 : 1;
    add("opencv_grey", {whole(0, 3), 1.0 * channels});
  }

  // Empty if the program is refused.
  Bytes attempt() const {
    Bytes out(static_cast<size_t>(channels) * height * width);
    run::Batch batch({});
    batch.sources.emplace_back().set_pixels(array);
    batch.run({{program, {{out.data(), false, channels, height, width}}}});
    return batch.failures.empty() ? out : Bytes{};
  }

  Bytes run() const {
    const Bytes out = attempt();
    CHECK(!out.empty());
    return out;
  }
};

TEST(every_level_gives_the_same_bytes) {
  for (int seed = 0; seed < 250; ++seed) {
    const Case one(seed, false);
    const Bytes best = one.run();
    testing::for_each_level([&] { CHECK(one.run() == best); });
    testing::digest(best.data(), best.size());
  }
}

TEST(a_window_is_that_part_of_the_whole) {
  for (int seed = 1000; seed < 1400; ++seed) {
    Case one(seed, false);
    const Bytes whole = one.run();
    const int rows = one.height, columns = one.width;
    const int top = one.random.between(0, rows - 1), left = one.random.between(0, columns - 1);
    one.height = one.random.between(1, rows - top), one.width = one.random.between(1, columns - left);
    one.add("crop", {1.0 * top, 1.0 * left, 1.0 * one.height, 1.0 * one.width});
    const Bytes part = one.run();
    for (int line = 0; line < one.channels * one.height; ++line) {
      const auto from = whole.begin() + (line / one.height * rows + top + line % one.height) * columns + left;
      CHECK(std::equal(from, from + one.width, part.begin() + line * one.width));
    }
  }
}

TEST(a_mask_moves_as_an_image_does) {
  for (int seed = 2000; seed < 2300; ++seed) {
    const Case one(seed, true);
    const Bytes expected = one.run();
    Bytes out(3 * expected.size());
    run::Planes planes;
    planes.type = 'B', planes.data.assign(3, one.levels.data()), planes.out = out.data();
    planes.height = one.array.height, planes.width = one.array.width;
    planes.out_height = one.height, planes.out_width = one.width;
    run::move_planes(one.program, 0, planes);
    for (int plane = 0; plane < 3; ++plane)
      CHECK(std::equal(expected.begin(), expected.end(), &out[plane * expected.size()]));
  }
}

TEST(a_wild_argument_is_refused_or_harmless) {
  constexpr double kWild[] = {0, -1, 0.5, 1e-300, 1e6, -1e9, 1e19, -1e19, 0x1p24, 0x1p31, INFINITY, NAN};
  int accepted = 0;
  for (int seed = 3000; seed < 4500; ++seed) {
    Case one(seed, false);
    std::vector<run::Column>& arguments = one.program.steps.back().arguments;
    const int place = one.random.between(0, static_cast<int>(arguments.size()) - 1);
    arguments[place] = kWild[one.random.between(0, std::size(kWild) - 1)];
    accepted += !one.attempt().empty();
  }
  CHECK(accepted > 300 && accepted < 1200);
}

TEST(patches_are_listed_square_by_square) {
  testing::Random random(1);
  const pixels::Conversion conversions[] = {{1, 0, 1}, {1, -256, 1}};
  for (const int side : {1, 3, 14, 16, 18}) {
    const int height = 2 * side, width = 4 * side, area = side * side;
    Bytes levels(2 * height * width);
    for (uint8_t& level : levels) level = random.between(0, 255);
    std::vector<float> out(3 * levels.size());
    pixels::write_patches(levels.data(), 2, height, width, {side, 2, 3}, conversions, out.data());
    for (int i = 0; i < static_cast<int>(out.size()); ++i) {
      const int patch = i / (6 * area), c = i / (3 * area) % 2;
      const int y = patch / 2 % 2 * side + i % area / side, x = (patch / 4 * 2 + patch % 2) * side + i % side;
      CHECK(out[i] == levels[(c * height + y) * width + x] + 256 * c);
    }
  }
}

}  // namespace
