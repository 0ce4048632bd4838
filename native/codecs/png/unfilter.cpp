#include "codecs/png/unfilter.h"

#include <algorithm>
#include <cstdlib>

#include "common/simd.h"

namespace pixelpipe::png {
namespace {

constexpr int kRows = Band::kRows;

int predict(int filter, int left, int up, int corner) {
  if (filter < kPaeth) return filter == kNone ? 0 : filter == kSub ? left : filter == kUp ? up : (left + up) / 2;
  const int guess = left + up - corner;
  const int to_left = std::abs(guess - left), to_up = std::abs(guess - up), to_corner = std::abs(guess - corner);
  return to_left <= to_up && to_left <= to_corner ? left : to_up <= to_corner ? up : corner;
}

void unfilter_plain(const Band& band) {
  for (int byte = 0; byte < band.unit_bytes; ++byte) {
    uint8_t* const above = band.above + byte * band.stride;
    for (int y = 0; y < band.rows; ++y) {
      const uint8_t* const in = band.in + y * band.in_stride;
      uint8_t left = 0, corner = 0;
      for (int x = 0; x < band.end; ++x) {
        left = in[1 + x * band.unit_bytes + byte] + predict(in[0], left, above[x], corner);
        corner = above[x];
        band.row(byte, y)[x] = above[x] = left;
      }
    }
  }
}

PP_INLINE U8x16 lesser(U8x16 a, U8x16 b) { return a < b ? a : b; }
PP_INLINE U8x16 greater(U8x16 a, U8x16 b) { return a > b ? a : b; }

// Without leaving 8 bits: the guess mirrors the corner in the range between the other two. So it is nearest the corner
// if that lies in the middle third of the range, and otherwise nearest the end that is far from the corner.
PP_INLINE U8x16 paeth(U8x16 left, U8x16 up, U8x16 corner) {
  const U8x16 low = lesser(left, up), high = greater(left, up);
  const U8x16 from_low = greater(corner, low) - low, from_high = greater(corner, high) - corner;
  const U8x16 near = lesser(from_low, from_high), far = greater(from_low, from_high);
  const U8x16 end = near == from_high ? low : high;
  return lesser(near, far - near) == near ? end : corner;
}

// Interleaving the first half of the rows with the second, four times over, swaps rows and columns.
PP_INLINE void transpose(U8x16* rows) {
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    U8x16 mixed[kRows];
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      mixed[2 * i] = shuffle<0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23>(rows[i], rows[i + 8]);
      mixed[2 * i + 1] = shuffle<8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31>(rows[i], rows[i + 8]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) rows[i] = mixed[i];
  }
}

// Element y of a vector belongs to row y, which at step t is at unit t - y.
template <int kBytes>
PP_INLINE void unfilter_diagonally(const Band band) {
  U8x16 filters = {};
  for (int y = 0; y < band.rows; ++y) filters[y] = band.in[y * band.in_stride];
  // None, Sub and Up are Paeth with some of its inputs zero.
  const U8x16 sees_corner = U8x16(filters == uint8_t{kPaeth}), averages = U8x16(filters == uint8_t{kAverage});
  const U8x16 sees_left = sees_corner | U8x16(filters == uint8_t{kSub}),
              sees_up = sees_corner | U8x16(filters == uint8_t{kUp});
  const U8x16 row_numbers = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  uint64_t halves[2];
  store(halves, averages);
  const bool any_averages = halves[0] | halves[1];

  U8x16 left[kBytes] = {}, corner[kBytes] = {};
  for (int start = 0; start < band.end + kRows - 1; start += 16) {
    U8x16 in[16 * kBytes], out[kBytes][16];
    for (int part = 0; part < kBytes; ++part) {
      const uint8_t* const from = band.in + 1 + start * kBytes + 16 * part;
#pragma GCC unroll 16
      for (int y = 0; y < kRows; ++y) in[16 * part + y] = load<U8x16>(from + y * (band.in_stride - kBytes));
      transpose(in + 16 * part);
    }
    // What lies left of the image is zero.
    for (int i = 0; start == 0 && i < 16 * kBytes; ++i) in[i] &= U8x16(row_numbers <= static_cast<uint8_t>(i / kBytes));

    for (int step = 0; step < 16; ++step) {
#pragma GCC unroll 8
      for (int byte = 0; byte < kBytes; ++byte) {
        uint8_t* const above = band.above + byte * band.stride + start + step - (kRows - 1);
        const U8x16 before = left[byte];
        const U8x16 up =
            shuffle<15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30>(load<U8x16>(above), before);
        U8x16 value = in[step * kBytes + byte];
        if (any_averages) value += ((before & up) + ((before ^ up) >> 1)) & averages;
        value += paeth(before & sees_left, up & sees_up, corner[byte]);
        corner[byte] = up & sees_corner;
        out[byte][step] = left[byte] = value;
        *above = value[kRows - 1];
      }
    }

    for (int byte = 0; byte < kBytes && start + 16 > band.first && band.first < band.end; ++byte) {
      transpose(out[byte]);
#pragma GCC unroll 16
      for (int y = 0; y < kRows; ++y) store(band.row(byte, y) + start - y, out[byte][y]);
    }
  }
}

PP_INLINE void unfilter_any(const Band& band) {
  switch (band.unit_bytes) {
    case 1:
      return unfilter_diagonally<1>(band);
    case 2:
      return unfilter_diagonally<2>(band);
    case 3:
      return unfilter_diagonally<3>(band);
    case 4:
      return unfilter_diagonally<4>(band);
    case 6:
      return unfilter_diagonally<6>(band);
    default:
      return unfilter_diagonally<8>(band);
  }
}

PP_TARGET_VECTOR void unfilter_vector(const Band& band) { unfilter_any(band); }

#if PP_X86
PP_TARGET_AVX2 void unfilter_avx2(const Band& band) { unfilter_any(band); }
#endif

}  // namespace

void unfilter(const Band& band) {
#if PP_X86
  if (cpu_level() >= Level::kAvx2) return unfilter_avx2(band);
#endif
  cpu_level() == Level::kPlain ? unfilter_plain(band) : unfilter_vector(band);
}

}  // namespace pixelpipe::png
