#include "run/smooth.h"

#include <algorithm>
#include <cmath>

#include "run/lookup.h"

namespace pixelpipe::run {
namespace {

using pixels::Sampling;
using pixels::Span;

void pick(const Action& action, Values& in, Values& out) {
  const Rect& wanted = action.wanted;
  const double fill = action.kind == Kind::kPad ? action.constants[0] : 0;
  std::vector<int> columns(wanted.width);
  for (int x = 0; x < wanted.width; ++x) columns[x] = origin(action, true, wanted.left + x);
  for (int y = wanted.top; y < wanted.bottom(); ++y) {
    const int row = origin(action, false, y);
    double* to = out.row(y);
    for (int column : columns) {
      *to++ = action.kind == Kind::kTranspose ? in.at(row, column) : row < 0 || column < 0 ? fill : in.at(column, row);
    }
  }
}

// Across and then down. A weight of 0 is skipped, so that a NaN spreads no further than it must.
void resize(const Action& action, Values& values, Values& middle) {
  const Rect wanted = action.wanted, held = values.held;
  std::vector<double> weights, all;
  std::vector<Span> spans;
  for (int x = wanted.left; x < wanted.right(); ++x) {
    spans.push_back(action.x.weigh(x, weights));
    all.insert(all.end(), weights.begin(), weights.end());
  }
  middle.hold({wanted.left, held.top, wanted.width, held.height});
  for (int y = held.top; y < held.bottom(); ++y) {
    const double *from = values.row(y), *weight = all.data();
    double* to = middle.row(y);
    for (const Span span : spans) {
      double sum = 0;
      for (int x = span.first; x < span.end(); ++x, ++weight) sum += *weight == 0 ? 0 : *weight * from[x - held.left];
      *to++ = sum;
    }
  }
  values.hold(wanted);
  for (int y = wanted.top; y < wanted.bottom(); ++y) {
    const Span span = action.y.weigh(y, weights);
    double* to = values.row(y);
    std::fill_n(to, wanted.width, 0.0);
    for (int k = 0; k < span.size; ++k) {
      const double *from = middle.row(span.first + k), weight = weights[k];
      for (int x = 0; weight != 0 && x < wanted.width; ++x) to[x] += weight * from[x];
    }
  }
}

// The pixels of a line of `count` that a position is made from, with their weights. Those outside count as 0.
Span weigh(float position, int count, Sampling sampling, double* weights) {
  if (!(position > -2 && position < static_cast<float>(count) + 1)) return {0, 0};
  const bool cubic = sampling == Sampling::kBicubic || sampling == Sampling::kPillowBicubic;
  const int base = static_cast<int>(sampling == Sampling::kNearest ? std::nearbyint(position) : std::floor(position));
  const int first = std::max(base - cubic, 0);
  const int end = std::min(base + (sampling == Sampling::kNearest ? 1 : 2 + cubic), count);
  for (int place = first; place < end; ++place) {
    const double d = std::abs(place - static_cast<double>(position));
    const double curve = d < 1 ? (1.25 * d - 2.25) * d * d + 1 : ((3.75 - 0.75 * d) * d - 6) * d + 3;
    *weights++ = cubic ? curve : sampling == Sampling::kNearest ? 1 : 1 - d;
  }
  return {first, std::max(end - first, 0)};
}

void warp(const Action& action, Values& in, Values& out) {
  const Positions positions(action);
  const auto sampling = static_cast<Sampling>(action.integers[0]);
  for (int y = out.held.top; y < out.held.bottom(); ++y) {
    for (int x = out.held.left; x < out.held.right(); ++x) {
      double across[4], down[4], sum = 0;
      const Span columns = weigh(positions.x(x, y), action.in.width, sampling, across);
      const Span rows = weigh(positions.y(x, y), action.in.height, sampling, down);
      for (int j = 0; j < rows.size; ++j) {
        for (int i = 0; i < columns.size; ++i) sum += down[j] * across[i] * in.at(columns.first + i, rows.first + j);
      }
      out.at(x, y) = sum;
    }
  }
}

}  // namespace

void apply_smoothly(const Action& action, Values& values, Values& spare) {
  if (action.kind == Kind::kResize && !is_nearest(action)) return resize(action, values, spare);
  spare.hold(action.wanted);
  action.kind == Kind::kAffine ? warp(action, values, spare) : pick(action, values, spare);
  std::swap(values, spare);
}

}  // namespace pixelpipe::run
