// Floats that the vector levels reach by another way than the plain one.
#include <cmath>

#include "common/emulated_fma.h"
#include "common/testing.h"
#include "pixels/steps.h"

using namespace pixelpipe;
using namespace pixelpipe::pixels;
using namespace pixelpipe::testing;

namespace {

#if PP_X86
PP_TARGET_VECTOR float multiply_add(float a, float b, float c, int lane) {
  __m128 factors = {};
  factors[lane] = a;
  return emulated_fma(factors, _mm_set1_ps(b), _mm_set1_ps(c))[lane];
}
#else
float multiply_add(float a, float b, float c, int) { return std::fma(a, b, c); }
#endif

}  // namespace

TEST(a_multiply_add_is_rounded_once_even_next_to_a_tie) {
  Random random(0);
  int misled = 0;
  for (int i = 0; i < 20000; ++i) {
    // The product is just short of half of the addend's last bit, or just a part of it. Some addends are subnormal.
    const int exponent = i % 3 ? random.between(-60, 60) : -149;
    const float c = std::ldexp(random.between(-(1 << 24), 1 << 24), exponent);
    const float excess = std::ldexp(random.between(0, 300), -23);
    const float a = std::ldexp(1 + excess, exponent / 2 - 1), b = std::ldexp(1 - excess, exponent - exponent / 2);
    const float expected = std::fma(a, b, c);
    misled += static_cast<float>(1.0 * a * b + c) != expected;
    CHECK(multiply_add(a, b, c, i % 4) == expected);
  }
  CHECK(misled > 1000);
}

TEST(rows_that_are_resized_straight_to_floats_are_the_same_at_every_level) {
  constexpr Conversion kConversions[] = {{1 / 255.f, 0.485f, 0.229f}, {1, 0, 1}, {0.5f, -3, 7}};
  for (int seed = 0; seed < 240; ++seed) {
    Random random(seed);
    context = "seed " + std::to_string(seed);
    const int width = 16 * random.between(1, 5), height = random.between(1, 12);
    // A bicubic filter overshoots even where an image has only two or three rows for its taps.
    const int rows = random.between(1, seed % 2 ? 3 : 40), columns = random.between(1, 4 * width);
    Canvas canvas;
    const Image in = canvas.make({{}, 0, 0, 0, 3, 3}, columns, rows, columns);
    for (int c = 0; c < 3; ++c) {
      for (size_t i = 0; i < in.area(); ++i) in.data[c][i] = c ? 255 * random.between(0, 1) : random.between(0, 255);
    }
    const auto interpolation = static_cast<Interpolation>(random.between(2, 7));
    const bool opencv = interpolation >= Interpolation::kArea || seed % 5 == 0;
    const Axis x = {columns, width, 0, 1.0 * columns, interpolation, !opencv, opencv};
    const Axis y = {rows, height, 0, 1.0 * rows, interpolation, !opencv, opencv};

    const size_t area = static_cast<size_t>(width) * height;
    std::vector<float> plain;
    for_each_level([&] {
      Workspace workspace;
      Scratch<float> memory;
      float* const floats = memory.reserve(3 * area);
      FloatWriter writer(kConversions, floats, area, true);
      Image image = in;
      resize(image, x, y, {0, 0, width, height}, false, workspace, &writer);
      writer.finish(image);
      if (cpu_level() == Level::kPlain) plain.assign(floats, floats + 3 * area);
      CHECK(std::vector<float>(floats, floats + 3 * area) == plain);
    });
    digest(plain.data(), plain.size() * sizeof(float));
  }
}
