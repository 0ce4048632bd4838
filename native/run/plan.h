// What one program does to one image: its steps with their values checked, and the part of each result that matters.
#pragma once

#include <optional>
#include <vector>

#include "common/plane.h"
#include "exact/weights.h"
#include "pixels/steps.h"
#include "run/program.h"

namespace pixelpipe::run {

struct Size {
  int width = 0;
  int height = 0;
};

// An image as its file stores it.
struct Shape {
  Size size;
  int channels = 0;
  int orientation = 1;       // EXIF's, 1 to 8
  char type = 'B';           // of its samples, as in sample_types.h
  bool is_in_parts = false;  // whether only the region that is traced is ever in memory

  Size upright() const { return orientation > 4 ? Size{size.height, size.width} : size; }
};

struct Action {
  const Operation* operation;
  Kind kind;
  Size in, out;
  int channels;                // of the output
  Rect wanted;                 // the part of the output that later actions read
  Rect needed;                 // the part of the input that it is made from; empty if it is all fill
  bool warps_in_part = false;  // otherwise a warp makes all of its output, from all of its input

  // The rest is set only for the kinds that use it. Crops and pads show `rect` of the input; erasing covers it.
  Rect rect;
  pixels::Edge edge;
  pixels::Axis x, y;
  exact::Pass pass;
  double values[8];
  int integers[pixels::kMaxChannels];
  uint64_t key;
  const float* constants;
  const Step* step;  // with `row`, for an operation whose arguments are too many to copy
  size_t row;

  // Zeroing it all would be a good part of the cost of a small image.
  Action(const Operation* operation, Size size, int channels)
      : operation(operation), kind(operation->kind), in(size), out(size), channels(channels) {}

  pixels::Patch patch() const { return {rect, constants, key, integers[0] != 0}; }
};

class Plan {
 public:
  // Throws std::invalid_argument if a value is out of range or the result does not fit `output`.
  // With `as_deep`, the plan is deep even for an image that the 8-bit kernels could take.
  void build(const Program& program, size_t row, const Shape& shape, const Output& output, bool as_deep = false);

  // The largest of 1, 2, 4 and 8 by which the image may be shrunk and still have as many pixels as its resize makes.
  int largest_shrink() const;

  // Works back from the output to the region of the source, decoded at 1/shrink, that it is made from. Call it once.
  Rect trace(int shrink);

  char type = 'B';                   // of the source's samples
  bool is_deep = false;              // whether it is for deep.h, which takes any type and any number of channels
  std::optional<size_t> first_deep;  // of the actions: 0 if it is deep, and its to_float if geometry follows that
  std::vector<Action> actions;       // on levels
  pixels::Conversion conversions[pixels::kMaxChannels];
  std::vector<Action> float_actions;  // in place, on the output
  std::optional<pixels::Half> half;   // the type that the floats end as, if that is not float32

 private:
  void orient(int orientation);
  void add_deep(const Step& step, size_t row);
  static bool moves_floats(const Step* conversion, const Step* end, size_t row);
  void add(const Step& step, size_t row);
  void add_on_floats(const Step& step, size_t row);
  Action& append(std::vector<Action>& list, const Operation* operation) {
    return list.emplace_back(operation, size_, channels_);
  }
  // Refuses an image that is too large to make. One that is only cropped from is never made.
  void check_area(const char* what, Size size) const;
  void shrink_source(int shrink);

  Size source_, size_;
  int channels_ = 0;
  bool is_float_ = false, normalized_ = false, is_in_parts_ = false;
};

}  // namespace pixelpipe::run
