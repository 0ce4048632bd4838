#include "pixels/taps.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/simd.h"

namespace pixelpipe::pixels {
namespace {

// The second pass adds up doubled levels in 32 bits.
constexpr int kMaxPrecision = 21;
constexpr int kPillowPrecision = 22;
constexpr double kPi = 3.14159265358979323846;

double triangle(double x) { return std::max(1 - std::abs(x), 0.0); }

double cubic(double x, double a) {
  x = std::abs(x);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : 0;
}

// sin(pi x), by a series: libm's is slow, and differs between systems.
double sine_of_half_turns(double x) {
  const int whole = static_cast<int>(x + 0.5);
  const double angle = (x - whole) * kPi, square = angle * angle;
  double series = 1;
  for (int n = 14; n > 0; n -= 2) series = 1 - series * square * (1.0 / (n * n + n));
  return whole % 2 ? -series * angle : series * angle;
}

double lanczos(double x) {
  x = std::abs(x);
  if (x < 1e-9) return 1;
  // The sine of the whole angle follows from that of its third.
  const double third = sine_of_half_turns(x * (1.0 / 3));
  return x < 3 ? third * third * (3 - 4 * third * third) * 3 / (kPi * kPi * x * x) : 0;
}

// A value for each of two neighbouring outputs.
using Doubles = double __attribute__((vector_size(16)));
using Bits = int64_t __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(8)));

Doubles magnitude(Doubles x) { return Doubles(Bits(x) & INT64_MAX); }
Doubles greater(Doubles a, Doubles b) { return a > b ? a : b; }

void normalize(double* weights, int count) {
  const double total = std::accumulate(weights, weights + count, 0.0);
  for (int k = 0; k < count; ++k) weights[k] /= total;
}

class Filter {
 public:
  explicit Filter(const Axis& axis)
      : axis_(axis),
        nearest_(axis.interpolation < Interpolation::kBilinear),
        cubic_(axis.interpolation == Interpolation::kBicubic),
        lanczos_(axis.interpolation == Interpolation::kLanczos),
        area_(axis.interpolation >= Interpolation::kArea),
        scale_(axis.is_single ? static_cast<float>(axis.extent / axis.outputs) : axis.extent / axis.outputs),
        stretch_(axis.antialias ? std::max(scale_, 1.0) : 1.0),
        inverse_(1 / stretch_),
        reach_(stretch_ * (area_      ? scale_ / 2 + 1
                           : lanczos_ ? 3 + axis.opencv
                           : cubic_   ? 2
                                      : 1)) {}

  int max_taps() const { return nearest_ ? 1 : static_cast<int>(std::min<double>(2 * reach_ + 2, axis_.inputs)); }

  Span span(int output) const {
    if (nearest_) return {nearest(output), 1};
    if (area_) return covered(output);
    const double middle = centre(output);
    const int first = static_cast<int>(std::clamp(middle - reach_ + 0.5, 0.0, axis_.inputs - 1.0));
    const int end = static_cast<int>(std::clamp<double>(middle + reach_ + 0.5, first + 1.0, axis_.inputs));
    return {first, end - first};
  }

  void weigh(int output, Span span, double* weights) const {
    const double middle = centre(output);
    if (span.size == 1) {
      weights[0] = 1;
    } else if (area_) {
      weigh_by_area(output, span, weights);
    } else if (axis_.antialias) {  // taps beyond the edge are dropped
      double total = 0;
      for (int k = 0; k < span.size; ++k) {
        const double x = (span.first + k - middle + 0.5) * inverse_;
        total += weights[k] = lanczos_ ? lanczos(x) : cubic_ ? cubic(x, -0.5) : triangle(x);
      }
      for (int k = 0; k < span.size; ++k) weights[k] /= total;
    } else {  // the edge is repeated
      std::fill_n(weights, span.size, 0.0);
      const int left = static_cast<int>(std::floor(middle - 0.5));
      const int radius = lanczos_ ? 4 : 2;
      for (int input = left + 1 - radius; input <= left + radius; ++input) {
        const double x = input - middle + 0.5;
        weights[std::clamp(input - span.first, 0, span.size - 1)] += lanczos_ ? lanczos4(x)
                                                                     : cubic_ ? cubic(x, -0.75)
                                                                              : triangle(x);
      }
      if (lanczos_) normalize(weights, span.size);
    }
  }

  // The same for outputs `output` and `output + step`, as weights[2 k] and weights[2 k + 1], with zeros up to `taps`.
  void weigh_two(int output, int step, const Span* spans, int taps, double* weights, double* spare) const {
    if (!axis_.antialias || axis_.interpolation != Interpolation::kBilinear ||
        std::min(spans[0].size, spans[1].size) == 1) {
      for (int side = 0; side < 2; ++side) {
        weigh(output + side * step, spans[side], spare);
        for (int k = 0; k < taps; ++k) weights[2 * k + side] = k < spans[side].size ? spare[k] : 0;
      }
      return;
    }
    // The usual filter is worth doing without a branch, as the number of taps changes from one output to the next.
    const Doubles middle = {centre(output), centre(output + step)}, zero = {};
    const Doubles end = {1.0 * spans[0].end(), 1.0 * spans[1].end()};
    Doubles input = {1.0 * spans[0].first, 1.0 * spans[1].first}, total = {};
    for (int k = 0; k < taps; ++k, input += 1) {
      const Doubles weight = greater(1 - magnitude((input - middle + 0.5) * inverse_), zero);
      const Doubles inside = Doubles(Bits(weight) & Bits(input < end));
      store(weights + 2 * k, inside);
      total += inside;
    }
    for (int k = 0; k < taps; ++k) store(weights + 2 * k, load<Doubles>(weights + 2 * k) / total);
  }

 private:
  double centre(int output) const {
    const double exact = axis_.origin + scale_ * (output + 0.5);
    if (!axis_.is_single) return exact;
    return axis_.antialias ? static_cast<float>(exact) : static_cast<float>(exact - 0.5) + 0.5;
  }

  // Where an output begins. OpenCV divides in this order, which decides a place on a boundary.
  double opencv_start(int output) const { return output * (1 / (axis_.outputs / axis_.extent)); }

  Span covered(int output) const {
    const int first = std::min(static_cast<int>(opencv_start(output)), axis_.inputs - 1);
    const double end = axis_.interpolation == Interpolation::kAreaUp ? first + 2 : std::ceil(opencv_start(output + 1));
    return {first, static_cast<int>(std::clamp<double>(end, first + 1, axis_.inputs)) - first};
  }

  void weigh_by_area(int output, Span span, double* weights) const {
    if (axis_.interpolation == Interpolation::kAreaUp) {
      const double beyond = static_cast<float>(output + 1 - (span.first + 1) * (axis_.outputs / axis_.extent));
      weights[1] = beyond > 0 ? beyond - std::floor(beyond) : 0;
      weights[0] = 1 - weights[1];
      return;
    }
    const double start = opencv_start(output), end = opencv_start(output + 1);
    for (int k = 0; k < span.size; ++k) {
      weights[k] = std::min<double>(span.first + k + 1, end) - std::max<double>(span.first + k, start);
    }
    normalize(weights, span.size);
  }

  // OpenCV 4 takes its exact neighbours in steps of 1/65536.
  int nearest_in_opencv(int output) const {
    if (axis_.interpolation == Interpolation::kNearest) return static_cast<int>(opencv_start(output));
    const int64_t step = ((int64_t{axis_.inputs} << 16) + axis_.outputs / 2) / axis_.outputs;
    return static_cast<int>(std::max<int64_t>(step * output + step / 2 - axis_.inputs % 2, 0) >> 16);
  }

  // In single precision, which decides where torch falls at a boundary.
  int nearest(int output) const {
    if (axis_.interpolation == Interpolation::kPillowNearest)
      return std::min(nearest_in_pillow(output), axis_.inputs - 1);
    if (axis_.opencv) return std::min(nearest_in_opencv(output), axis_.inputs - 1);
    const float scale = static_cast<float>(axis_.inputs) / static_cast<float>(axis_.outputs);
    const float position = static_cast<float>(output) + (axis_.interpolation == Interpolation::kNearest ? 0.f : 0.5f);
    return std::min(static_cast<int>(position * scale), axis_.inputs - 1);
  }

  // Pillow adds up its steps, and at a boundary the rounding of that sum decides.
  int nearest_in_pillow(int output) const {
    const int64_t doubled = (2 * int64_t{output} + 1) * axis_.inputs, unit = 2 * int64_t{axis_.outputs};
    if (doubled % unit != 0 || axis_.inputs % axis_.outputs == 0) return static_cast<int>(doubled / unit);
    if (output < summed_) summed_ = 0;
    if (summed_ == 0) sum_ = scale_ / 2;
    for (; summed_ < output; ++summed_) sum_ += scale_;
    return static_cast<int>(sum_);
  }

  mutable int summed_ = 0;
  mutable double sum_ = 0;
  const Axis& axis_;
  bool nearest_, cubic_, lanczos_, area_;
  double scale_, stretch_, inverse_, reach_;
};

}  // namespace

double lanczos4(double x) {
  x = std::abs(x);
  if (x < 1e-9) return 1;
  return x < 4 ? sine_of_half_turns(x) * sine_of_half_turns(x / 4) * 4 / (kPi * kPi * x * x) : 0;
}

Span Axis::sources(Span window) const {
  const Filter filter(*this);
  const int first = filter.span(window.first).first;
  return {first, filter.span(window.end() - 1).end() - first};
}

Span Axis::weigh(int output, std::vector<double>& weights) const {
  const Filter filter(*this);
  const Span span = filter.span(output);
  weights.resize(span.size);
  filter.weigh(output, span, weights.data());
  return span;
}

void Taps::compute(const Axis& axis, Span window) {
  // torch takes its precision from the largest weight on the whole axis. That is too much work for a small window
  // on a very long one, whose error is then left unknown.
  const bool whole = axis.outputs / 4 <= window.size + 1024;
  const Span weighed = whole ? Span{0, axis.outputs} : window;
  const Filter filter(axis);
  // Outputs are weighed two at a time, and an odd one out is weighed twice.
  const int count = (weighed.size + 1) / 2 * 2;
  spans_.resize(count);
  int taps = 0;
  for (int i = 0; i < count; ++i) {
    spans_[i] = filter.span(weighed.first + std::min(i, weighed.size - 1));
    taps = std::max(taps, spans_[i].size);
  }
  const size_t pitch = taps;
  exact_.resize((count + 1) * pitch);
  Doubles most = {};
  for (int i = 0; i < count; i += 2) {
    double* const exact = &exact_[i * pitch];
    filter.weigh_two(weighed.first + i, i + 1 < weighed.size, &spans_[i], taps, exact, &exact_[count * pitch]);
    for (int k = 0; k < taps; ++k) most = greater(most, load<Doubles>(exact + 2 * k));
  }
  const double largest = std::max(most[0], most[1]);
  for (precision = 1; precision < kMaxPrecision && largest * (2 << precision) + 0.5 < 32768;) ++precision;

  const double worst = round(count, taps);
  const double pillow = static_cast<double>(filter.max_taps()) / (2 << kPillowPrecision);
  error = !whole ? 1 : worst == 0 ? 0 : 255 * (worst / (1 << precision) + pillow);

  const Span sources = axis.sources(window);
  const int skipped = window.first - weighed.first;
  outputs = window.size;
  overshoots = axis.interpolation == Interpolation::kBicubic || axis.interpolation == Interpolation::kLanczos;
  width = 0;
  for (int i = 0; i < outputs; ++i) width = std::max(width, spans_[skipped + i].size);
  first.resize(outputs);
  // The zeros after an output's weights may run into the next one's, which are written later.
  weights.assign(static_cast<size_t>(outputs + 1) * width, 0);
  for (int i = 0; i < outputs; ++i) {
    const int own = skipped + i, start = std::min(spans_[own].first, sources.end() - width);
    first[i] = start - sources.first;
    const int* const from = &rounded_[own / 2 * 2 * pitch + own % 2];
    int16_t* const to = &weights[static_cast<size_t>(i) * width + (spans_[own].first - start)];
    for (int k = 0; k < width; ++k) to[k] = static_cast<int16_t>(from[2 * k]);
  }
}

double Taps::round(int count, int taps) {
  rounded_.resize(static_cast<size_t>(count) * taps);
  const double unit = 1 << precision;
  Doubles worst = {};
  for (size_t at = 0; at < rounded_.size();) {
    Doubles net = {}, gross = {};
    for (int k = 0; k < taps; ++k, at += 2) {
      const Doubles scaled = load<Doubles>(&exact_[at]) * unit;
      const Doubles half = Doubles((Bits(scaled) & INT64_MIN) | Bits(Doubles{0.5, 0.5}));
      const Ints rounded = __builtin_convertvector(scaled + half, Ints);
      store(&rounded_[at], rounded);
      const Doubles change = __builtin_convertvector(rounded, Doubles) - scaled;
      net += change;
      gross += magnitude(change);
    }
    worst = greater(worst, (gross + magnitude(net)) / 2);  // all the errors of one sign
  }
  return std::max(worst[0], worst[1]);
}

void Taps::reverse_inputs(int inputs) {
  for (int i = 0; i < outputs; ++i) {
    first[i] = inputs - first[i] - width;
    int16_t* taps = &weights[static_cast<size_t>(i) * width];
    std::reverse(taps, taps + width);
  }
}

void Taps::reverse_outputs() {
  std::reverse(first.begin(), first.end());
  for (size_t i = 0, j = outputs - 1; i < j; ++i, --j) {
    std::swap_ranges(&weights[i * width], &weights[i * width] + width, &weights[j * width]);
  }
}

void LaneTaps::compute(const Taps& taps) {
  // `first` only rises or only falls, so a group's ends bound it.
  const auto ends_of = [&](int output, int group) {
    const int start = output / group * group;
    return std::minmax(taps.first[start], taps.first[std::min(start + group, taps.outputs) - 1]);
  };
  const auto spread = [&](int group) {
    int widest = 0;
    for (int i = 0; i < taps.outputs; i += group)
      widest = std::max(widest, ends_of(i, group).second - ends_of(i, group).first);
    return widest;
  };
  shared = taps.width <= 8 && spread(8) + (taps.width + 1) / 2 * 2 <= 16;
  outputs_per_lane = shared || spread(4) + 2 <= 16 ? 4 : 1;
  const int taps_per_step = 8 / outputs_per_lane;
  lanes = (taps.outputs + 15) / 16 * 16 / outputs_per_lane;
  steps = (taps.width + taps_per_step - 1) / taps_per_step;
  offsets.assign(lanes, 0);
  masks.assign(static_cast<size_t>(lanes) * 16, 0x80);  // picks a zero, which widens the byte before it
  weights.assign(static_cast<size_t>(steps) * lanes * 8, 0);
  for (int lane = 0, i = 0; i < taps.outputs; ++lane) {
    const int count = std::min(outputs_per_lane, taps.outputs - i);
    offsets[lane] = (shared ? ends_of(i, 8) : outputs_per_lane == 4 ? ends_of(i, 4) : ends_of(i, 1)).first;
    for (size_t slot = static_cast<size_t>(lane) * 8, end = i + count; static_cast<size_t>(i) < end; ++i) {
      const int16_t* source = &taps.weights[static_cast<size_t>(i) * taps.width];
      for (int k = 0; k < taps_per_step; ++k, ++slot) {
        masks[slot * 2] = static_cast<uint8_t>(taps.first[i] - offsets[lane] + k);
        for (size_t at = slot, tap = k; tap < static_cast<size_t>(taps.width); tap += taps_per_step, at += lanes * 8) {
          weights[at] = source[tap];
        }
      }
    }
  }
}

}  // namespace pixelpipe::pixels
