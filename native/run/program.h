// The steps of pixelpipe.image.program.Program, for all the images of a batch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "run/operations.h"

namespace pixelpipe::run {

// A value for each image, or one for all.
class Column {
 public:
  Column(double value) : value_(value) {}
  Column(std::vector<double> values) : values_(std::move(values)) {}

  double operator[](size_t row) const { return values_.empty() ? value_ : values_[row]; }

 private:
  double value_ = 0;
  std::vector<double> values_;
};

struct Step {
  const Operation* operation;
  std::vector<Column> arguments;
  std::vector<float> constants;
  Column applies = 1;
};

struct Program {
  int channels = 0;  // of the images that it was made for
  std::vector<Step> steps;
};

// Where one image goes: planes of its own type or of floats. Null for an image that is not wanted.
struct Output {
  void* data = nullptr;
  bool is_float = false;
  int64_t channels = 0, height = 0, width = 0;
  bool is_half = false;  // the floats have 16 bits
  // For the corner of a padded image: the values from one row to the next, and from one plane to the next. Else 0.
  size_t row_step = 0, plane_step = 0;
  // If set, the program makes levels, and each is written as a float: its entry among its channel's 256.
  const float* tables = nullptr;
  bool bypass = false;  // whether those are written around the cache
  char type = 'B';      // as in sample_types.h; a deep plan heeds this, and not `is_float` or `is_half`
};

struct Job {
  Program program;
  std::vector<Output> outputs;  // one for each image
};

}  // namespace pixelpipe::run
