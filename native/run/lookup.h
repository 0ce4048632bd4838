// Where each pixel of a plan's output comes from, if all its steps take nearest neighbours. It is worked out once for
// an image, and then moves any number of masks, of any type, without making what lies between the steps.
#pragma once

#include <optional>
#include <vector>

#include "run/plan.h"

namespace pixelpipe::run {

// Whether an action only picks pixels.
bool is_nearest(const Action& action);

// The place in an action's input of a place in its output, along x or y, or -1 where it fills. Not for warps.
int origin(const Action& action, bool along_x, int place);

// A warp's positions, from the centre of the source's first pixel, as the kernels for images compute them.
class Positions {
 public:
  explicit Positions(const Action& action);

  // With `Last` as double, the last two operations round once, as they do where torch interpolates.
  template <typename Last = float>
  float x(int column, int row) const {
    return along<Last>(first_.x, half_width_, column, row);
  }
  template <typename Last = float>
  float y(int column, int row) const {
    return along<Last>(first_.y, half_height_, column, row);
  }

 private:
  template <typename Last>
  float along(const float* terms, float half, int column, int row) const {
    const float x = static_cast<float>(column) + first_.first, y = static_cast<float>(row) + first_.row;
    const float grid =
        first_.perspective
            ? (x * terms[0] + (y * terms[1] + terms[2])) / (x * first_.depth[0] + (y * first_.depth[1] + 1)) / half - 1
            : x * terms[0] + y * terms[1] + terms[2];
    return static_cast<float>(static_cast<Last>(grid + 1) * half - 0.5f);
  }

  pixels::WarpRow first_;
  float half_width_, half_height_;
};

class Lookup {
 public:
  // `size` is the output's.
  void build(const std::vector<Action>& actions, Size size);

  // `source` holds the part `box` of the input, which is 0 elsewhere. `fills` has a value for each action.
  template <typename T>
  void gather(PlaneOf<const T> source, const Rect& box, const std::vector<T>& fills, T* out) const;

 private:
  // A place that action i fills is i - kFilled. So a later fill, which covers an earlier one, is the greater.
  static constexpr int kFilled = 1 << 30;
  static constexpr int kSpan = 64;

  // Steps that move whole rows and columns, as a table for each axis of their output.
  struct Axes {
    std::vector<int> across, down;
    bool swapped = false;

    Axes() = default;
    Axes(const std::vector<Action>& actions, size_t first, size_t end, Size size);
    void follow(int* xs, int* ys, int count) const;
  };

  // A step that moves each pixel by itself, and the steps between it and the warp before.
  struct Warp {
    Action action;
    int filled;
    Axes before;
    std::optional<Positions> positions;  // unless its operation traces pixels back itself

    // For at most kSpan pixels. Those with a negative x are filled already, and keep it.
    void follow(int* xs, int* ys, int count) const;
  };

  // The source of each pixel after a warp, where x says which action fills it, and the reach of each span of a row.
  struct Table {
    std::vector<int> xs, ys;
    std::vector<Rect> reaches;
    size_t uses = 0;
  };

  void find_sources(int left, int y, int count, int* xs, int* ys) const;
  void tabulate() const;
  template <typename T>
  void gather_lines(PlaneOf<const T> source, const Rect& box, const std::vector<T>& fills, T* out) const;

  Size size_;
  Axes axes_;
  std::vector<Warp> warps_;  // the last comes first
  mutable Table table_;
};

}  // namespace pixelpipe::run
