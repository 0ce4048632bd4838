#include "run/smooth.h"

#include <algorithm>
#include <cmath>

#include "common/simd.h"
#include "run/lookup.h"

namespace pixelpipe::run {
namespace {

using pixels::Sampling;
using pixels::Span;

constexpr int kStrip = 16;  // rows of a resize that are made together
constexpr int kBorder = 4;  // around the source of a warp: room for a cubic that lies wholly outside
constexpr int kRun = 128;   // pixels of a warp whose positions are found together

int rounded_up(int count, int multiple) { return (count + multiple - 1) / multiple * multiple; }

template <typename Real>
PP_INLINE void transpose_4x4(const Real* in, std::ptrdiff_t in_step, Real* out, std::ptrdiff_t out_step) {
  if constexpr (sizeof(Real) == 4) {
    const auto a = load<I32x4>(in), b = load<I32x4>(in + in_step);
    const auto c = load<I32x4>(in + 2 * in_step), d = load<I32x4>(in + 3 * in_step);
    const I32x4 ab_low = shuffle<0, 4, 1, 5>(a, b), ab_high = shuffle<2, 6, 3, 7>(a, b);
    const I32x4 cd_low = shuffle<0, 4, 1, 5>(c, d), cd_high = shuffle<2, 6, 3, 7>(c, d);
    store(out, shuffle<0, 1, 4, 5>(ab_low, cd_low));
    store(out + out_step, shuffle<2, 3, 6, 7>(ab_low, cd_low));
    store(out + 2 * out_step, shuffle<0, 1, 4, 5>(ab_high, cd_high));
    store(out + 3 * out_step, shuffle<2, 3, 6, 7>(ab_high, cd_high));
  } else {
    for (int i = 0; i < 16; ++i) out[i / 4 * out_step + i % 4] = in[i % 4 * in_step + i / 4];
  }
}

// A weight of 0 is skipped, so that a NaN spreads no further than it must.
template <typename Real>
PP_INLINE void weigh_columns(const Real* columns, const Real* weights, int count, Real* out) {
  typedef Real Vector __attribute__((vector_size(32)));
  constexpr int kLength = 32 / sizeof(Real);
  Vector sums[kStrip / kLength] = {};
  for (int k = 0; k < count; ++k, columns += kStrip) {
    if (weights[k] == 0) continue;
    for (int i = 0; i < kStrip / kLength; ++i) sums[i] += load<Vector>(columns + i * kLength) * weights[k];
  }
  for (int i = 0; i < kStrip / kLength; ++i) store(out + i * kLength, sums[i]);
}

// Where a run of a warp's pixels lie along one axis of its source.
template <typename Real, int kTaps>
struct Places {
  int first[kRun];  // tap, counted from the start of the border
  Real weights[kTaps][kRun];
  Real cover[kRun];  // the weight of the taps that lie in the source

  // `held` is the part of a line of `size` pixels that is in memory. A position outside it is moved into its border.
  PP_INLINE void find(const float* positions, int count, Span held, int size) {
    const float low = static_cast<float>(held.first - 3), high = static_cast<float>(held.end() + 1);
    for (int i = 0; i < count; ++i) {
      const float raised = positions[i] > low ? positions[i] : low, position = raised < high ? raised : high;
      int base = static_cast<int>(position);
      base -= static_cast<float>(base) > position;
      const Real t = position - static_cast<float>(base), rest = 1 - t;
      if constexpr (kTaps == 1) {
        base += (t > Real(0.5)) | ((t == Real(0.5)) & base & 1);
      } else if constexpr (kTaps == 2) {
        weights[0][i] = rest, weights[1][i] = t;
      } else {
        weights[0][i] = far(t + 1), weights[1][i] = near(t), weights[2][i] = near(rest), weights[3][i] = far(rest + 1);
        --base;
      }
      first[i] = base - held.first + kBorder;
      cover[i] = 0;
      for (int k = 0; kTaps > 1 && k < kTaps; ++k) {
        cover[i] += weights[k][i] * static_cast<Real>(static_cast<unsigned>(base + k) < static_cast<unsigned>(size));
      }
    }
  }

  static PP_INLINE Real near(Real d) { return (Real(1.25) * d - Real(2.25)) * d * d + 1; }
  static PP_INLINE Real far(Real d) { return ((Real(3.75) - Real(0.75) * d) * d - 6) * d + 3; }
};

// `source` begins at its border.
template <typename Real, int kTaps>
PP_INLINE void sample(const Action& action, PlaneOf<Real> source, const Real* fill, PlaneOf<Real> out) {
  const Positions positions(action);
  const Rect wanted = action.wanted, held = action.needed;
  using Last = std::conditional_t<kTaps == 1, float, double>;
  float xs[kRun], ys[kRun];
  Places<Real, kTaps> across, down;
  for (int y = 0; y < wanted.height; ++y) {
    for (int left = 0; left < wanted.width; left += kRun) {
      const int count = std::min(kRun, wanted.width - left);
      for (int i = 0; i < count; ++i) xs[i] = positions.x<Last>(wanted.left + left + i, wanted.top + y);
      for (int i = 0; i < count; ++i) ys[i] = positions.y<Last>(wanted.left + left + i, wanted.top + y);
      across.find(xs, count, {held.left, held.width}, action.in.width);
      down.find(ys, count, {held.top, held.height}, action.in.height);
      Real* const to = out.row(y) + left;
      for (int i = 0; i < count; ++i) {
        const Real* taps = source.row(down.first[i]) + across.first[i];
        if constexpr (kTaps == 1) {
          to[i] = *taps;
        } else {
          Real sum = 0;
          for (int j = 0; j < kTaps; ++j, taps += source.stride) {
            Real line = across.weights[0][i] * taps[0];
            for (int k = 1; k < kTaps; ++k) line += across.weights[k][i] * taps[k];
            sum += down.weights[j][i] * line;
          }
          to[i] = sum;
        }
      }
      if (kTaps == 1 || !fill) continue;
      const Real background = *fill;
      for (int i = 0; i < count; ++i) to[i] = (to[i] - background) * (across.cover[i] * down.cover[i]) + background;
    }
  }
}

// The pixels of a line of `size` that any tap of these positions may touch.
Span reach(const float (&positions)[4], int size) {
  if (!std::all_of(positions, positions + 4, [](float position) { return std::isfinite(position); })) return {0, size};
  const auto [least, most] = std::minmax_element(positions, positions + 4);
  const double margin = 3 + size * 0x1p-18;  // a perspective's extremes lie at its corners only to float's precision
  const int first = static_cast<int>(std::clamp<double>(*least - margin, 0, size));
  return {first, static_cast<int>(std::clamp<double>(*most + margin + 1, 0, size)) - first};
}

}  // namespace

template <typename Real>
Resizer<Real>::Weights::Weights(const pixels::Axis& axis, Span wanted, bool in_fixed_point) {
  pixels::Taps taps;
  if (in_fixed_point) taps.compute(axis, wanted);
  const int first_input = axis.sources(wanted).first;
  std::vector<double> exact;
  for (int i = 0; i < wanted.size; ++i) {
    if (in_fixed_point) {
      spans.push_back({taps.first[i], taps.width});
      exact.assign(&taps.weights[static_cast<size_t>(i) * taps.width], &taps.weights[(i + size_t{1}) * taps.width]);
      for (double& weight : exact) weight /= 1 << taps.precision;
    } else {
      const Span span = axis.weigh(wanted.first + i, exact);
      spans.push_back({span.first - first_input, span.size});
    }
    starts.push_back(values.size());
    values.insert(values.end(), exact.begin(), exact.end());
  }
}

template <typename Real>
Resizer<Real>::Resizer(const pixels::Axis& x, const pixels::Axis& y, const Rect& wanted, bool in_fixed_point)
    : across_(x, {wanted.left, wanted.width}, in_fixed_point), down_(y, {wanted.top, wanted.height}, in_fixed_point) {}

// Each row of the source is converted once, and added to the outputs that it has a part in.
template <typename Real>
void Resizer<Real>::add_rows(const Rows<Real>& in, int top, int count, Real* row, PlaneOf<Real> sums) const {
  std::fill_n(sums.data, kStrip * sums.stride, Real{0});
  const Span* const spans = &down_.spans[top];
  for (int y = spans[0].first, first = 0; y < spans[count - 1].end(); ++y) {
    while (spans[first].end() <= y) ++first;
    if (spans[first].first > y) continue;
    in.read(y, row);
    for (int i = first; i < count && spans[i].first <= y; ++i) {
      const Real weight = down_.values[down_.starts[top + i] + (y - spans[i].first)];
      if (weight == 0) continue;
      vectorized([weight, row, to = sums.row(i), width = sums.width] {
        for (int x = 0; x < width; ++x) to[x] += weight * row[x];
      });
    }
  }
}

// Down first, and then across. A strip of rows is turned for that, so that both passes work on whole vectors.
template <typename Real>
PlaneOf<Real> Resizer<Real>::run(const Rows<Real>& in, Scratch<Real>& memory, Scratch<Real>& temporary) const {
  const int width = static_cast<int>(across_.spans.size()), height = static_cast<int>(down_.spans.size());
  const std::ptrdiff_t stride = rounded_up(width, 8), in_stride = rounded_up(in.width(), 16);
  const PlaneOf<Real> out{memory.reserve(stride * rounded_up(height, 4)), stride, width, height};
  Real* const row = temporary.reserve((2 * kStrip + 1) * in_stride + kStrip * stride);
  const PlaneOf<Real> sums{row + in_stride, in_stride, static_cast<int>(in_stride), kStrip};
  Real *const columns = sums.row(kStrip), *const made = columns + kStrip * in_stride;
  std::fill(row + in.width(), row + in_stride, Real{0});
  std::fill(made + static_cast<size_t>(kStrip) * width, made + kStrip * stride, Real{0});
  for (int top = 0; top < height; top += kStrip) {
    const int count = std::min(kStrip, height - top);
    add_rows(in, top, count, row, sums);
    vectorized([=, spans = across_.spans.data(), weights = across_.values.data()]() mutable {
      for (std::ptrdiff_t x = 0; x < in_stride; x += 4) {
        for (int y = 0; y < kStrip; y += 4) transpose_4x4(sums.row(y) + x, in_stride, columns + x * kStrip + y, kStrip);
      }
      for (std::ptrdiff_t x = 0; x < width; weights += spans[x++].size) {
        weigh_columns(columns + std::ptrdiff_t{kStrip} * spans[x].first, weights, spans[x].size, made + x * kStrip);
      }
      for (int y = 0; y < count; y += 4) {
        Real* const to = out.row(top + y);
        for (std::ptrdiff_t x = 0; x < stride; x += 4) transpose_4x4(made + x * kStrip + y, kStrip, to + x, stride);
      }
    });
  }
  return out;
}

template <typename Real>
PlaneOf<Real> warp(const Action& action, const Rows<Real>& in, const Real* fill, Scratch<Real>& memory,
                   Scratch<Real>& temporary) {
  const Rect &wanted = action.wanted, &held = action.needed;
  const size_t area = static_cast<size_t>(wanted.width) * wanted.height;
  const PlaneOf<Real> out{memory.reserve(area), wanted.width, wanted.width, wanted.height};
  if (held.width == 0) return std::fill_n(out.data, area, fill ? *fill : 0), out;
  const auto sampling = static_cast<Sampling>(action.integers[0]);
  const Real outside = fill && sampling == Sampling::kNearest ? *fill : 0;
  const int width = held.width + 2 * kBorder, height = held.height + 2 * kBorder;
  const PlaneOf<Real> source{temporary.reserve(static_cast<size_t>(width) * height), width, width, height};
  for (int y = 0; y < height; ++y) {
    std::fill_n(source.row(y), width, outside);
    if (y >= kBorder && y < kBorder + held.height) in.read(y - kBorder, source.row(y) + kBorder);
  }
  vectorized([=, &action] {
    if (sampling == Sampling::kNearest) return sample<Real, 1>(action, source, fill, out);
    if (sampling == Sampling::kBilinear) return sample<Real, 2>(action, source, fill, out);
    sample<Real, 4>(action, source, fill, out);
  });
  return out;
}

Rect warp_sources(const Action& action) {
  const Positions positions(action);
  const Rect& wanted = action.wanted;
  float xs[4], ys[4];
  for (int corner = 0; corner < 4; ++corner) {
    const int x = corner % 2 ? wanted.right() - 1 : wanted.left, y = corner / 2 ? wanted.bottom() - 1 : wanted.top;
    // Near the horizon, the corners do not bound what lies between them.
    const double terms[] = {action.values[6] * (x + 0.5), action.values[7] * (y + 0.5)};
    if (!(terms[0] + terms[1] + 1 > (std::abs(terms[0]) + std::abs(terms[1]) + 1) / 16)) {
      return {0, 0, action.in.width, action.in.height};
    }
    xs[corner] = positions.x(x, y), ys[corner] = positions.y(x, y);
  }
  const Span across = reach(xs, action.in.width), down = reach(ys, action.in.height);
  return {across.first, down.first, across.size, down.size};
}

template class Resizer<float>;
template class Resizer<double>;
template PlaneOf<float> warp(const Action&, const Rows<float>&, const float*, Scratch<float>&, Scratch<float>&);
template PlaneOf<double> warp(const Action&, const Rows<double>&, const double*, Scratch<double>&, Scratch<double>&);

}  // namespace pixelpipe::run
