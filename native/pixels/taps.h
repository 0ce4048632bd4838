// The weights of a resize along one axis.
#pragma once

#include <cstdint>
#include <vector>

#include "common/scratch.h"

namespace pixelpipe::pixels {

// The last two are OpenCV's INTER_AREA: where neither axis grows, and where one does.
enum class Interpolation { kNearest, kNearestExact, kPillowNearest, kBilinear, kBicubic, kLanczos, kArea, kAreaUp };

// The Lanczos window of OpenCV, which reaches four pixels.
double lanczos4(double x);

struct Span {
  int first;
  int size;

  int end() const { return first + size; }
};

// `outputs` pixels are spread over [origin, origin + extent) of a line of `inputs` pixels. That is all of the line,
// unless a draft decode has put the edges of a crop inside pixels.
struct Axis {
  int inputs;
  int outputs;
  double origin;
  double extent;
  Interpolation interpolation;
  bool antialias;
  bool opencv = false;  // whether it takes OpenCV's nearest pixels and wider Lanczos, and clips only after both passes
  // Whether positions are rounded to float32, as torch's are for floats. At 16 bits, that is several units.
  bool is_single = false;

  // The inputs that these outputs are made from.
  Span sources(Span window) const;
  // The inputs of one output, and their exact weights.
  Span weigh(int output, std::vector<double>& weights) const;
};

// Output i is the sum of weights[i * width + k] * input[first[i] + k] for k < width, over 2^precision.
struct Taps {
  int outputs = 0;
  int width = 0;
  int precision = 0;
  double error = 0;  // in levels, the most by which rounding the weights moves a sum, here and in Pillow together
  int doubt = 0;     // the first pass leaves a sum that is this close to halfway between two levels at halfway
  int headroom = 0;  // the first pass keeps this many levels beyond black and white, by adding as many to each sum
  bool overshoots = false;  // whether a sum can lie beyond black or white, as some weights are negative
  std::vector<int> first;
  std::vector<int16_t> weights;

  // What a sum starts from in each pass, and the largest result of the first.
  int start_across() const { return (2 * headroom + 1) << (precision - 1); }
  int start_down() const { return (1 - 2 * headroom) * (1 << precision); }
  int16_t ceiling() const { return static_cast<int16_t>(510 + 4 * headroom); }

  // Takes torch's weights for a window of outputs, with inputs counted from the start of axis.sources(window).
  // No tap lies outside those sources.
  void compute(const Axis& axis, Span window);
  void reverse_inputs(int inputs);
  void reverse_outputs();

 private:
  // Rounds the weights of `count` outputs, and returns the most by which that can move a sum of ones.
  double round(size_t count, int taps);

  std::vector<int> firsts_, sizes_;  // of each output's inputs
  Scratch<double> exact_;            // [tap][output]
  Scratch<int16_t> rounded_;         // the same
  Scratch<double> spare_;
};

// The same taps, laid out for 16-byte lanes. A lane reads 16 inputs at its offset, picks eight with its mask and
// weighs them: two taps for each of four outputs or, if those lie too far apart, eight taps of one output.
struct LaneTaps {
  int outputs_per_lane = 0;
  bool shared = false;  // two lanes have one offset, and the taps of all their steps are among those 16 inputs
  int lanes = 0;
  int steps = 0;
  std::vector<int> offsets;      // [lanes]
  std::vector<uint8_t> masks;    // [lanes][16]
  std::vector<int16_t> weights;  // [steps][lanes][8]

  void compute(const Taps& taps);
};

}  // namespace pixelpipe::pixels
