// Masks and maps under random programs. The arrays have no slack, so the sanitizers see any stray read.
#include "run/planes.h"

#include <algorithm>
#include <cmath>

#include "common/testing.h"

namespace {

using namespace pixelpipe;
using testing::Random;

// Adds random geometry to a program, and gives `planes` the size that it ends in.
run::Program random_program(Random& random, bool smooth, run::Planes& planes) {
  run::Program program{1, {}};
  double height = planes.height, width = planes.width;
  const auto whole = [&](int low, int high) { return static_cast<double>(random.between(low, high)); };
  const auto add = [&](const char* name, std::vector<double> values, std::vector<float> constants = {}) {
    program.steps.push_back({run::operation_named(name), {values.begin(), values.end()}, constants});
  };
  for (int count = random.between(0, 5); count > 0; --count) {
    const int choice = random.between(0, 5);
    if (choice < 3) height = whole(1, 70), width = whole(1, 150);
    if (choice == 0) add("crop", {whole(-40, 60), whole(-40, 60), height, width});
    if (choice == 1) add("resize", {height, width, smooth ? whole(0, 3) : whole(0, 1), whole(0, 1)});
    if (choice == 2) {
      const auto term = [&](double unit) { return whole(-100, 100) * unit; };
      add("affine", {height, width, smooth ? whole(0, 2) : 0, term(0.02), term(0.02), term(0.4), term(0.02), term(0.02),
                     term(0.4), term(0.001) * whole(0, 1), 0});
    }
    if (choice == 3) {
      const double across = whole(0, 70), down = whole(0, 9);
      add("pad", {across, down, 3, 0, whole(0, 3)}, {0});
      height += down, width += across + 3;
    }
    if (choice == 4) add(random.between(0, 1) ? "hflip" : "vflip", {});
    if (choice == 5) add("transpose", {}), std::swap(height, width);
  }
  planes.out_height = static_cast<int>(height), planes.out_width = static_cast<int>(width);
  return program;
}

template <typename T>
std::vector<T> moved(const run::Program& program, run::Planes planes, char type, const std::vector<T>& source) {
  std::vector<T> out(static_cast<size_t>(planes.out_height) * planes.out_width, 77);
  planes.type = type, planes.out = out.data();
  if (planes.outlines.empty()) planes.data = {source.data()};
  run::move_planes(program, 0, planes);
  return out;
}

TEST(an_outline_drawn_where_it_is_kept_equals_one_drawn_whole) {
  Random random(1);
  for (int round = 0; round < 2000; ++round) {
    run::Planes planes;
    planes.out_height = planes.height = random.between(1, 50), planes.out_width = planes.width = random.between(1, 50);
    pixels::Outline& outline = planes.outlines.emplace_back();
    outline.has_runs = round % 4 == 0;
    for (int left = planes.height * planes.width; outline.has_runs && left > 0; left -= outline.runs.back()) {
      outline.runs.push_back(std::min(left, random.between(0, 90)));
    }
    for (int count = random.between(0, 3); count > 0; --count) {
      std::vector<double>& polygon = outline.polygons.emplace_back(random.between(0, 15));
      for (double& value : polygon) value = random.between(-200, 700) * (round % 7 ? 0.1 : 1000);
    }
    const std::vector<uint8_t> whole = moved<uint8_t>({1, {}}, planes, 'B', {});
    const run::Program program = random_program(random, false, planes);
    const std::vector<uint8_t> kept = moved<uint8_t>(program, planes, 'B', {});
    planes.outlines.clear();
    CHECK(kept == moved(program, planes, 'B', whole));
  }
}

TEST(interpolating_reads_only_the_region_that_it_names) {
  Random random(2);
  for (int round = 0; round < 1000; ++round) {
    run::Planes planes;
    planes.height = random.between(1, 50), planes.width = random.between(1, 50);
    const run::Program program = random_program(random, true, planes);
    const Rect region = run::region_read(program, 0, planes);
    std::vector<float> source(planes.height * planes.width, NAN);
    for (int y = region.top; y < region.bottom(); ++y)
      std::fill_n(&source[y * planes.width + region.left], region.width, 1);
    const std::vector<float> out = moved(program, planes, 'f', source);
    CHECK(std::all_of(out.begin(), out.end(), [](float value) { return std::abs(value) < 5; }));
  }
}

TEST(interpolating_gives_the_same_at_every_level_and_on_a_part_of_the_plane) {
  Random random(3);
  for (int round = 0; round < 300; ++round) {
    run::Planes planes;
    planes.height = random.between(1, 50), planes.width = random.between(1, 50);
    const run::Program program = random_program(random, true, planes);
    std::vector<uint16_t> source(planes.height * planes.width), part;
    for (uint16_t& sample : source) sample = static_cast<uint16_t>(random.next());
    const std::vector<uint16_t> expected = moved(program, planes, 'H', source);
    const Rect region = planes.part.emplace(run::region_read(program, 0, planes));
    for (int y = region.top; y < region.bottom(); ++y) {
      const auto row = source.begin() + y * planes.width;
      part.insert(part.end(), row + region.left, row + region.right());
    }
    part.shrink_to_fit();
    testing::for_each_level([&] { CHECK(moved(program, planes, 'H', part) == expected); });
    testing::digest(expected.data(), 2 * expected.size());
  }
}

}  // namespace
