// Programs on arrays, at every CPU level. tests/image/ checks the same steps against torchvision.
#include <algorithm>
#include <cmath>
#include <exception>
#include <limits>
#include <stdexcept>
#include <thread>

#include "common/testing.h"
#include "run/batch.h"

namespace {

using namespace pixelpipe;
using Kind = std::string_view;
using testing::Random;

constexpr Kind kOnLevels[] = {"crop",       "resize",   "hflip",        "vflip",    "pad",       "affine",
                              "brightness", "contrast", "saturation",   "hue",      "sharpness", "posterize",
                              "solarize",   "invert",   "autocontrast", "equalize", "grayscale", "permute",
                              "blur",       "erase",    "solarize_add", "box_blur"};
constexpr Kind kExact[] = {"resample",        "resample", "resample", "pillow_warp", "pillow_warp",
                           "look_up",         "blend",    "convolve", "pillow_grey", "pillow_saturation",
                           "pillow_contrast", "to_hsv",   "from_hsv"};

// An image and a program, with the shape that the program has reached.
struct Case {
  Random random;
  std::vector<uint8_t> levels;
  pixels::Array array;
  int orientation = 1;
  std::vector<std::vector<double>> arguments;
  std::vector<Kind> kinds;
  std::vector<std::vector<float>> constants;
  int channels, height, width;
  bool is_float = false, is_half = false;

  Case(uint64_t seed, int largest_height, int largest_width) : random(seed) {
    testing::context = "seed " + std::to_string(seed);
    channels = random.between(0, 2) ? 3 : random.between(1, 4);
    height = random.between(1, largest_height);
    width = random.between(1, largest_width);
    levels.resize(static_cast<size_t>(channels) * height * width);
    const bool extremes = random.between(0, 3) == 0;
    for (uint8_t& level : levels) level = extremes ? 255 * random.between(0, 1) : random.between(0, 255);
    array = {levels.data(), channels, height, width, height * width, width, 1, levels.data(), &levels.back() + 1};
    if (random.between(0, 2) == 0) {
      array.channel_stride = 1;
      array.column_stride = channels;
      array.row_stride = width * channels;
    }
    if (random.between(0, 2) == 0) orientation = random.between(1, 8);
    if (orientation > 4) std::swap(height, width);
  }

  double whole(int low, int high) { return random.between(low, high); }
  double real(double low, double high) { return low + (high - low) * random.between(0, 1000) / 1000; }

  // Braces evaluate from left to right, so every compiler draws the same arguments.
  void add(Kind kind, std::vector<double> values, int constant_count = 0) {
    kinds.push_back(kind);
    arguments.push_back(std::move(values));
    constants.emplace_back();
    for (int i = 0; i < constant_count; ++i) constants.back().push_back(static_cast<float>(whole(1, 255)));
  }

  void add_resize(int largest) {
    height = random.between(1, largest);
    width = random.between(1, largest);
    const double interpolation = whole(0, 5);
    add("resize", {1.0 * height, 1.0 * width, interpolation, whole(0, 3) || interpolation == 5 ? 1.0 : 0.0});
  }

  void add_erase() {
    std::vector<double> patch{whole(0, height), whole(0, width), whole(0, 40), whole(0, 90)};
    if (random.between(0, 1)) return add("erase", patch, channels);
    patch.insert(patch.end(), {whole(-99, 99), whole(0, 1 << 30), whole(0, 1)});
    add("noise", patch);
  }

  void add_exact() {
    const Kind kind = kExact[random.next() % std::size(kExact)];
    if (kind == "resample") {
      const int down = random.between(0, 1);
      int& side = down ? height : width;
      const double start = real(0, 0.4 * side) * random.between(0, 1), end = side - real(0, 0.4 * side) * whole(0, 1);
      side = random.between(1, random.between(0, 1) ? 12 : 150);
      // Lanczos and Hamming use the system's sine, whose last bit may differ from one system to another.
      constexpr double kFilters[] = {0, 2, 3, 4, 6, 7};
      add(kind, {1.0 * down, 1.0 * side, kFilters[random.between(0, 5)], start, end});
    } else if (kind == "pillow_warp") {
      height = random.between(1, 30);
      width = random.between(1, 300);
      const double filter = whole(1, 3), turned = whole(0, 3) != 0;
      add(kind,
          {1.0 * height, 1.0 * width, filter == 1 ? 0 : filter, real(-1, 1), turned * real(-1, 1), real(-9, 40),
           turned * real(-1, 1), real(-1, 1), real(-9, 40)},
          channels);
      if (random.between(0, 2) == 0)
        arguments.back().insert(arguments.back().end(), {real(-0.02, 0.02), real(-0.1, 0.1)});
    } else if (kind == "look_up") {
      add(kind, {}, 256 * channels);
    } else if (kind == "blend") {
      add(kind, {real(-1, 3), whole(0, 255)});
    } else if (kind == "convolve") {
      add(kind, {real(0, 2), real(-99, 99)}, 9);
      for (float& weight : constants.back()) weight = (weight - 100) / 256;
    } else if (channels == 3) {
      add(kind, {real(-1, 3)});
      if (kind == "pillow_grey") channels = 1;
    }
  }

  void add_any() {
    if (random.between(0, 3) == 0) return add_exact();
    const Kind kind = kOnLevels[random.next() % std::size(kOnLevels)];
    const bool plain = channels == 1 || channels == 3;
    if (kind == "resize") return add_resize(100);
    if (kind == "erase") return add_erase();
    if (kind == "crop") {
      add(kind, {whole(-9, height), whole(-9, width), whole(1, 80), whole(1, 80)});
      height = static_cast<int>(arguments.back()[2]);
      width = static_cast<int>(arguments.back()[3]);
    } else if (kind == "pad") {
      add(kind, {whole(0, 40), whole(0, 9), whole(0, 9), whole(0, 40), whole(0, 3)}, channels);
      width += static_cast<int>(arguments.back()[0] + arguments.back()[2]);
      height += static_cast<int>(arguments.back()[1] + arguments.back()[3]);
    } else if (kind == "affine") {
      height = random.between(1, 30);
      width = random.between(1, 300);
      const int fills = channels * random.between(0, 1);
      add(kind,
          {1.0 * height, 1.0 * width, whole(0, 4), real(-1, 1), real(-1, 1), real(-9, 40), real(-1, 1), real(-1, 1),
           real(-9, 40)},
          fills);
      std::vector<double>& values = arguments.back();
      if (const int form = random.between(0, 2); form == 1) {
        values.insert(values.end(), {real(-0.02, 0.02), real(-0.1, 0.1)});
      } else if (form == 2) {  // bilinear, and it only scales and shifts
        values[2] = 1, values[3] *= 5, values[4] = values[6] = 0;
      }
    } else if (kind == "blur") {
      add(kind, {2 * whole(0, 15) + 1, 2 * whole(0, 15) + 1, real(0.1, 6), real(0.1, 6)});
    } else if (kind == "permute") {
      add(kind, {whole(0, channels - 1), whole(0, channels - 1), whole(0, channels - 1), 0});
    } else if (kind == "posterize" || kind == "solarize_add") {
      add(kind, {whole(0, 8)});
    } else if (kind == "solarize") {
      add(kind, {real(0, 255)});
    } else if (kind == "grayscale" && plain) {
      channels = 1 + 2 * random.between(0, 1);
      add(kind, {1.0 * channels});
    } else if (plain) {
      add(kind, {kind == "hue" ? real(-0.5, 0.5) : real(0, 2)});
    }
  }

  // A nearest or bilinear warp that keeps the source in view, on any scale and at any angle.
  void add_warp(int largest) {
    constexpr double kScales[] = {1, 1, 0.5, 2, 0.01, 0.7, 1.3, 2.1, 4.2, 4.3, -1, -0.8, 0, 300, 1e19};
    constexpr float kFills[] = {0, 255, 114, 0.5f, 113.5f, 77.3f, 254.5f, -3, 300, 1e30f};
    const int choices = random.between(0, 4) ? 8 : static_cast<int>(std::size(kScales));
    const double across = kScales[random.between(0, choices - 1)], down = kScales[random.between(0, choices - 1)];
    const double lean = random.between(0, 2) ? real(-1, 1) : 0, tilt = random.between(0, 3) ? -lean : 0;
    const int rows = random.between(1, largest), columns = random.between(1, largest);
    // Halves put positions on ties, and on the edges.
    const double x = whole(-20, 2 * width + 20) / 2, y = whole(-20, 2 * height + 20) / 2;
    const double left = std::clamp(x - (across * columns + lean * rows) / 2, -1e20, 1e20);
    const double top = std::clamp(y - (tilt * columns + down * rows) / 2, -1e20, 1e20);
    height = rows, width = columns;
    const int fills = random.between(0, 3) ? channels : 0;
    add("affine", {1.0 * rows, 1.0 * columns, whole(0, 2) ? 1.0 : 0.0, across, lean, left, tilt, down, top}, fills);
    for (float& fill : constants.back()) fill = kFills[random.between(0, random.between(0, 9) ? 6 : 9)];
  }

  // Leaves the image with gaps between its rows, stored backwards, or with one plane for all channels.
  void add_awkward_layout() {
    if (random.between(0, 3) == 0) add("hflip", {});
    if (random.between(0, 3) == 0) add("vflip", {});
    if (random.between(0, 7) == 0 && channels == 3) add("grayscale", {3});
    if (random.between(0, 3) == 0 && height > 2 && width > 2)
      add("crop", {1, 1, 1.0 * (height -= 2), 1.0 * (width -= 2)});
  }

  void add_floats() {
    is_float = true;
    add("to_float", {1.0 / 255});
    for (int left = random.between(0, 3); left > 0; --left) {
      if (!is_half && random.between(0, 2) == 0) {
        is_half = true;
        add("to_half", {whole(0, 1)});
      }
      const int choice = random.between(0, 3);
      if (choice == 0) add_erase();
      if (choice == 1) add("normalize", {}, 2 * channels);
      if (choice > 1) add(choice == 2 ? "hflip" : "vflip", {});
    }
  }

  // On a new thread, whose buffers are no larger than this case needs, so that a sanitizer sees any overrun.
  std::vector<uint8_t> result() const {
    std::vector<uint8_t> out(static_cast<size_t>(channels) * height * width * (is_half ? 2 : is_float ? 4 : 1));
    run::Job job{{array.channels, {}}, {{out.data(), is_float, channels, height, width, is_half}}};
    for (size_t i = 0; i < kinds.size(); ++i) {
      job.program.steps.push_back(
          {run::operation_named(kinds[i]), {arguments[i].begin(), arguments[i].end()}, constants[i]});
    }
    std::vector<run::Failure> failures;
    std::thread([&] {
      run::Batch batch({});
      run::Source& source = batch.sources.emplace_back();
      source.set_pixels(array);
      source.shape.orientation = orientation;
      batch.run({job});
      failures = batch.failures;
    }).join();
    if (!failures.empty()) throw std::invalid_argument(failures[0].reason);
    return out;
  }

  void check_levels_agree() const {
    std::vector<uint8_t> plain;
    testing::for_each_level([&] {
      if (cpu_level() == Level::kPlain) return void(plain = result());
      CHECK(result() == plain);
    });
    testing::digest(plain.data(), plain.size());
  }
};

}  // namespace

TEST(chains_of_steps_give_the_same_bytes_at_every_level) {
  for (int seed = 0; seed < 700; ++seed) {
    Case chain(seed, 70, 100);
    for (int left = chain.random.between(0, 4); left > 0; --left) chain.add_any();
    if (chain.random.between(0, 1)) chain.add_floats();
    chain.check_levels_agree();
  }
}

TEST(resizes_by_any_ratio_give_the_same_bytes_at_every_level) {
  for (int seed = 0; seed < 300; ++seed) {
    Case chain(seed, seed % 3 == 0 ? 900 : 40, seed % 3 == 1 ? 900 : 90);
    chain.add_resize(seed % 2 ? 20 : 120);
    if (chain.random.between(0, 1)) chain.add("hflip", {});
    chain.check_levels_agree();
  }
}

TEST(exact_resizes_across_give_the_same_bytes_at_every_level) {
  for (int seed = 0; seed < 300; ++seed) {
    Case chain(seed, seed % 10 ? 4 : 70, seed % 3 ? 300 : 40);
    chain.add_awkward_layout();
    const double inputs = chain.width;
    chain.width = std::max(1, static_cast<int>(inputs / chain.real(0.5, seed % 2 ? 2 : 16)));
    constexpr double kFilters[] = {2, 3, 4, 7};
    chain.add("resample", {0, 1.0 * chain.width, kFilters[seed / 2 % 4], 0, inputs});
    chain.check_levels_agree();
  }
}

TEST(affine_warps_give_the_same_bytes_at_every_level) {
  for (int seed = 0; seed < 600; ++seed) {
    Case chain(seed, seed % 4 ? 20 : 200, seed % 3 ? 200 : 20);
    chain.add_awkward_layout();
    chain.add_warp(seed % 2 ? 70 : 150);
    chain.check_levels_agree();
  }
}

TEST(warps_of_very_long_images_give_the_same_bytes_at_every_level) {
  for (int seed = 0; seed < 12; ++seed) {
    Case chain(seed, seed % 2 ? 3 : 45000, seed % 2 ? 45000 : 3);
    chain.add_warp(70);
    chain.check_levels_agree();
  }
}

TEST(blurs_of_any_reach_give_the_same_bytes_at_every_level) {
  for (int seed = 0; seed < 100; ++seed) {
    Case chain(seed, seed % 2 ? 5 : 40, 300);
    chain.add_awkward_layout();
    chain.add("blur", {2 * chain.whole(0, 20) + 1, 2 * chain.whole(0, 20) + 1, chain.real(0.1, 5), chain.real(0.1, 5)});
    chain.check_levels_agree();
  }
}

TEST(colour_factors_give_the_same_bytes_at_every_level) {
  // Round factors put many products next to a whole level, and the large ones overflow the integers.
  constexpr double kFactors[] = {0, 1e-9, 0.1, 0.7, 1, 1.1, 1.27, 2.345, 15.99, 16, 99.9, 129, 1e7, 1e30};
  int seed = 0;
  for (const Kind kind : {"brightness", "contrast", "saturation"}) {
    for (size_t i = 0; i < 4 * std::size(kFactors); ++i) {
      Case chain(++seed, i == 4 ? 900 : 20, i == 4 ? 900 : 90);
      if (chain.channels % 2 == 0) continue;
      if (i % 3 == 0) std::fill(chain.levels.begin() + 1, chain.levels.end(), static_cast<uint8_t>(seed));
      chain.add_awkward_layout();
      chain.add(kind, {kFactors[i % std::size(kFactors)]});
      chain.check_levels_agree();
    }
  }
}

// About one pixel in a thousand is too close for integers to decide, so this takes many.
TEST(turned_hues_have_the_same_bytes_at_every_level) {
  constexpr size_t kCount = 20011, kPitch = kCount + pixels::kSlack;
  constexpr float kTurns[] = {0, 1e-9f, -1e-9f, 1.f / 6, -1.f / 6, 1.f / 3, -1.f / 3, 0.5f, -0.5f, 0.25f, 0.1f, 0.015f};
  Random random(0);
  std::vector<uint8_t> in(3 * kPitch), out(3 * kPitch), plain;
  const uint8_t* const from[] = {&in[0], &in[kPitch], &in[2 * kPitch]};
  uint8_t* const to[] = {&out[0], &out[kPitch], &out[2 * kPitch]};
  for (size_t i = 0; i < 3 * std::size(kTurns); ++i) {
    const float turn = i < std::size(kTurns) ? kTurns[i] : static_cast<float>(random.between(-50000, 50000)) / 1e5f;
    testing::context = "turn " + std::to_string(turn);
    for (uint8_t& level : in)
      level = static_cast<uint8_t>(random.between(0, 3) ? random.next() : random.between(-3, 2));
    testing::for_each_level([&] {
      pixels::kernels().turn_hue(from, turn, to, kCount);
      for (uint8_t* plane : to) std::fill_n(plane + kCount, pixels::kSlack, 0);
      if (cpu_level() == Level::kPlain) plain = out;
      CHECK(out == plain);
    });
    testing::digest(plain.data(), plain.size());
  }
}

TEST(a_flat_image_stays_flat_when_resized) {
  for (int seed = 0; seed < 100; ++seed) {
    Case chain(seed, 200, 200);
    const uint8_t level = seed % 2 ? 255 : static_cast<uint8_t>(seed);
    std::fill(chain.levels.begin(), chain.levels.end(), level);
    chain.add_resize(60);
    for (uint8_t resized : chain.result()) CHECK(resized == level);
  }
}

TEST(a_wild_argument_is_refused_or_harmless) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double wild[] = {NAN,       kInfinity, -kInfinity, 1e300,  -1e19, 1e19, 4e9, -2147483648.0,
                         -16777216, -1,        0,          1e-300, 0.5,   5,    999};
  int refused = 0, accepted = 0;
  for (int seed = 0; seed < 1500; ++seed) {
    Case chain(seed, 20, 40);
    for (int i = 0; i < 3; ++i) chain.add_any();
    if (chain.random.between(0, 1)) chain.add_floats();
    if (chain.kinds.empty()) continue;
    std::vector<double>& values = chain.arguments[chain.random.next() % chain.kinds.size()];
    if (values.empty()) continue;
    const double value = wild[chain.random.next() % std::size(wild)];
    values[chain.random.next() % values.size()] = value;
    try {
      chain.result();
      ++accepted;
    } catch (const std::invalid_argument&) {
      ++refused;
    }
  }
  CHECK(refused > 300 && accepted > 300);
}
