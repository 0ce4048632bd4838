#include "pixels/patches.h"

#include <cstring>
#include <vector>

#include "common/simd.h"

namespace pixelpipe::pixels {
namespace {

// The batch is too large for the cache, and lines that are written around it need not be read first.
void copy_out(const float* from, size_t count, float* to) {
#if PP_X86
  if (reinterpret_cast<uintptr_t>(to) % 16 == 0 && count % 4 == 0) {
    for (size_t i = 0; i < count; i += 4) _mm_stream_ps(to + i, _mm_loadu_ps(from + i));
    return;
  }
#endif
  std::memcpy(to, from, count * sizeof(float));
}

}  // namespace

void write_patches(const uint8_t* planes, int channels, int height, int width, const Patching& patching,
                   const Conversion* conversions, float* out) {
  const size_t side = patching.side, square = side * patching.merge, rows = height, columns = width;
  const size_t area = side * side, padded = (area + kSlack - 1) / kSlack * kSlack;
  std::vector<uint8_t> levels(padded + kSlack);
  std::vector<float> floats(padded);
  const uint8_t* const end = planes + channels * rows * columns;
  const auto convert = kernels().convert;
  const auto write = [&](size_t top, size_t left) {
    for (int c = 0; c < channels; ++c) {
      const uint8_t* from = planes + (c * rows + top) * columns + left;
      for (size_t y = 0; y < side; ++y, from += columns) {
        // A copy of a fixed size is one instruction, and the next row covers its excess.
        side <= 16 && end - from >= 16 ? std::memcpy(&levels[y * side], from, 16)
                                       : std::memcpy(&levels[y * side], from, side);
      }
      convert(levels.data(), conversions[c], floats.data(), (area + 7) / 8 * 8, false);
      for (int frame = 0; frame < patching.frames; ++frame, out += area) copy_out(floats.data(), area, out);
    }
  };
  for (size_t top = 0; top < rows; top += square) {
    for (size_t left = 0; left < columns; left += square) {
      for (size_t y = 0; y < square; y += side) {
        for (size_t x = 0; x < square; x += side) write(top + y, left + x);
      }
    }
  }
#if PP_X86
  _mm_sfence();
#endif
}

}  // namespace pixelpipe::pixels
