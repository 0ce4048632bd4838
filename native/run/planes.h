// Moves instance masks, and segmentations and maps that are arrays, by a program's geometry.
#pragma once

#include <optional>
#include <vector>

#include "pixels/outlines.h"
#include "run/program.h"

namespace pixelpipe::run {

// One sample's field: planes of one size, each of which goes to the next plane of `out`.
struct Planes {
  int width = 0, height = 0;
  char type = 'B';                        // the struct module's letter
  std::vector<const void*> data;          // each is contiguous
  std::vector<pixels::Outline> outlines;  // in place of `data`; they are drawn only where the program looks
  void* out = nullptr;
  int out_width = 0, out_height = 0;
  std::optional<Rect> part;  // of each plane, if `data` holds no more

  Rect held() const { return part.value_or(Rect{0, 0, width, height}); }
};

// The part of the planes that `move_planes` reads.
Rect region_read(const Program& program, size_t row, const Planes& planes);

// Runs row `row` of a program for one channel. Both throw std::invalid_argument if the two do not fit.
void move_planes(const Program& program, size_t row, const Planes& planes);

}  // namespace pixelpipe::run
