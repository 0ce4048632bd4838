// Resizes and warps a plane of any numbers, as torch does floats. `Real` is float or double.
#pragma once

#include <vector>

#include "run/plan.h"
#include "run/rows.h"

namespace pixelpipe::run {

// The weights for a part of a resize's output, which serve all of an image's planes.
template <typename Real>
class Resizer {
 public:
  // torch's weights for uint8 are `in_fixed_point`.
  Resizer(const pixels::Axis& x, const pixels::Axis& y, const Rect& wanted, bool in_fixed_point);

  // `in` holds the sources of what is wanted. Gives that, in `memory`.
  PlaneOf<Real> run(const Rows<Real>& in, Scratch<Real>& memory, Scratch<Real>& temporary) const;

 private:
  struct Weights {
    Weights(const pixels::Axis& axis, pixels::Span wanted, bool in_fixed_point);

    std::vector<pixels::Span> spans;  // for each output
    std::vector<size_t> starts;       // of its values
    std::vector<Real> values;
  };

  void add_rows(const Rows<Real>& in, int top, int count, Real* row, PlaneOf<Real> sums) const;

  Weights across_, down_;
};

// What is wanted of a traced warp, by one of torch's samplings, from what it needs. With no `fill`, what lies outside
// the source is 0.
template <typename Real>
PlaneOf<Real> warp(const Action& action, const Rows<Real>& in, const Real* fill, Scratch<Real>& memory,
                   Scratch<Real>& temporary);

// The part of a warp's input that `warp` needs for what is wanted of its output. It may be empty.
Rect warp_sources(const Action& action);

}  // namespace pixelpipe::run
