// Undoes the row filters (ISO 15948 clause 9), and sorts the bytes of each unit into planes.
//
// Each byte depends on those to its left and above it, so one row gives vectors nothing to do. But in sixteen rows,
// each running one unit behind the row above, sixteen bytes are independent. The vector form works on those diagonals.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pixelpipe::png {

enum Filter { kNone, kSub, kUp, kAverage, kPaeth };

// Up to kRows consecutive rows.
struct Band {
  static constexpr int kRows = 16;
  static constexpr int kMaxUnitBytes = 8;
  static constexpr int kSlack = 64;                       // around each row of `above` and `out`
  static constexpr int kInputSlack = 32 * kMaxUnitBytes;  // before and after kRows rows of `in`

  const uint8_t* in;  // each row is its filter's number, up to kPaeth, and then its units
  ptrdiff_t in_stride;
  int rows;
  int unit_bytes;  // 1, 2, 3, 4, 6 or 8
  int first, end;  // the units that are wanted in `out`; `end` is the same for every band of an image

  uint8_t* above;    // a row for each byte of a unit: the row before, which a full band replaces with its last
  uint8_t* out;      // kRows rows for each byte of a unit
  ptrdiff_t stride;  // of both

  uint8_t* row(int byte, int y) const { return out + (byte * kRows + y) * stride; }
};

// With the kernel of the current level.
void unfilter(const Band& band);

}  // namespace pixelpipe::png
