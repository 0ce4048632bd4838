// Interpolates a plane of any numbers, such as depths, as torch does floats.
#pragma once

#include <vector>

#include "run/plan.h"

namespace pixelpipe::run {

// The part `held` of a plane.
struct Values {
  Rect held;
  std::vector<double> data;

  void hold(const Rect& rect) {
    held = rect;
    data.resize(static_cast<size_t>(rect.width) * rect.height);
  }
  // Row `y` of the plane, from its first held column.
  double* row(int y) { return data.data() + static_cast<size_t>(y - held.top) * held.width; }
  double& at(int x, int y) { return row(y)[x - held.left]; }
};

// Replaces `values`, which holds what a traced action needs, by what is wanted of its output.
void apply_smoothly(const Action& action, Values& values, Values& spare);

}  // namespace pixelpipe::run
