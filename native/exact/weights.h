// The weights of one pass of Pillow's resize.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "pixels/taps.h"

namespace pixelpipe::exact {

// With Pillow's numbers.
enum class Filter { kNearest, kLanczos, kBilinear, kBicubic, kBox, kHamming, kMagic2013, kMagic2021 };

constexpr int kWeightBits = 22;

// `outputs` pixels are spread over [start, end) of a line of `inputs` pixels.
struct Pass {
  bool down;
  Filter filter;
  int inputs, outputs;
  float start, end;

  // The inputs that these outputs are made from. There is at least one.
  pixels::Span sources(pixels::Span window) const;
};

// Output i is the sum of row(i)[k] * input[spans[i].first + k] for k < spans[i].size, over 2^kWeightBits.
class Weights {
 public:
  // For a window of outputs, with inputs counted from the start of pass.sources(window).
  void compute(const Pass& pass, pixels::Span window);

  // Zeros follow its weights, up to a multiple of 4. Each fits in three signed bytes.
  const int32_t* row(int output) const { return &values_[static_cast<size_t>(output) * pitch_]; }
  int outputs() const { return static_cast<int>(spans.size()); }

  std::vector<pixels::Span> spans;

 private:
  size_t pitch_ = 0;
  std::vector<int32_t> values_;
  std::vector<double> heights_;
};

// The positions start + step / 2, and so on. Pillow adds up its steps, and at a boundary that sum's rounding decides.
class Stepper {
 public:
  Stepper(double start, double step, int skipped) : step_(step), position_(start + step * 0.5) {
    while (skipped-- > 0) position_ += step_;
  }

  // The next pixel of a line of `size`, or -1 outside it.
  int next(int size) {
    const double position = position_;
    position_ += step_;
    return position >= 0 && position < size ? static_cast<int>(position) : -1;
  }

 private:
  double step_, position_;
};

}  // namespace pixelpipe::exact
