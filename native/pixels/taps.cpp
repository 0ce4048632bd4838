#include "pixels/taps.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/simd.h"
#include "common/vectorized.h"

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

// As integers, doubles that are not negative keep their order, and compilers vectorise the search.
PP_INLINE double largest_of(const double* values, size_t count) {
  int64_t most = 0;
  for (size_t i = 0; i < count; ++i) most = std::max(most, load<int64_t>(values + i));
  return load<double>(&most);
}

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
    return around(centre(output), reach_, axis_.inputs);
  }

  // Those of many outputs.
  void spans(Span outputs, int* __restrict firsts, int* __restrict sizes) const {
    if (!is_usual()) {
      for (int i = 0; i < outputs.size; ++i) {
        const Span found = span(outputs.first + i);
        firsts[i] = found.first, sizes[i] = found.size;
      }
      return;
    }
    vectorized([=, origin = axis_.origin, scale = scale_, reach = reach_, inputs = axis_.inputs] {
      for (int i = 0; i < outputs.size; ++i) {
        const Span found = around(origin + scale * (outputs.first + i + 0.5), reach, inputs);
        firsts[i] = found.first, sizes[i] = found.size;
      }
    });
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

  // The same for many outputs, as [tap][output], with zeros up to `taps`. `spare` fits the taps or the outputs.
  void weigh(Span outputs, const int* firsts, const int* sizes, int taps, double* weights, double* spare) const {
    const size_t pitch = outputs.size;
    if (!is_usual()) {
      for (int i = 0; i < outputs.size; ++i) {
        weigh(outputs.first + i, {firsts[i], sizes[i]}, spare);
        for (int k = 0; k < taps; ++k) weights[k * pitch + i] = k < sizes[i] ? spare[k] : 0;
      }
      return;
    }
    vectorized([=, origin = axis_.origin, scale = scale_, inverse = inverse_, totals = spare] {
      std::fill_n(totals, pitch, 0.0);
      for (int k = 0; k < taps; ++k) {
        double* const row = weights + k * pitch;
        for (int i = 0; i < outputs.size; ++i) {
          const double middle = origin + scale * (outputs.first + i + 0.5);
          const double weight = triangle((firsts[i] + k - middle + 0.5) * inverse), size = sizes[i];
          totals[i] += row[i] = k >= size ? 0 : size == 1 ? 1 : weight;
        }
      }
      for (int k = 0; k < taps; ++k) {
        for (size_t i = 0; i < pitch; ++i) weights[k * pitch + i] /= totals[i];
      }
    });
  }

 private:
  // Whether it is the filter that is worth doing for many outputs at once, without a branch.
  bool is_usual() const {
    return axis_.antialias && axis_.interpolation == Interpolation::kBilinear && !axis_.is_single;
  }

  static Span around(double middle, double reach, int inputs) {
    const int first = static_cast<int>(std::min(std::max(middle - reach + 0.5, 0.0), inputs - 1.0));
    const int end = static_cast<int>(std::min<double>(std::max(middle + reach + 0.5, first + 1.0), inputs));
    return {first, end - first};
  }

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
  const size_t count = weighed.size;
  firsts_.resize(count);
  sizes_.resize(count);
  filter.spans(weighed, firsts_.data(), sizes_.data());
  const auto most_taps = [&](int from, int size) {
    return std::accumulate(&sizes_[from], &sizes_[from] + size, 0, [](int a, int b) { return std::max(a, b); });
  };
  const int taps = most_taps(0, weighed.size);
  double* const exact = exact_.reserve(count * taps);
  filter.weigh(weighed, firsts_.data(), sizes_.data(), taps, exact, spare_.reserve(2 * count + taps));
  double largest;
  vectorized([&] { largest = largest_of(exact, count * taps); });
  for (precision = 1; precision < kMaxPrecision && largest * (2 << precision) + 0.5 < 32768;) ++precision;

  const double worst = round(count, taps);
  const double pillow = static_cast<double>(filter.max_taps()) / (2 << kPillowPrecision);
  error = !whole ? 1 : worst == 0 ? 0 : 255 * (worst / (1 << precision) + pillow);

  const Span sources = axis.sources(window);
  const int skipped = window.first - weighed.first;
  outputs = window.size;
  overshoots = axis.interpolation == Interpolation::kBicubic || axis.interpolation == Interpolation::kLanczos;
  width = most_taps(skipped, outputs);
  first.resize(outputs);
  // The zeros after an output's weights may run into the next one's, which are written later.
  weights.assign(static_cast<size_t>(outputs + 1) * width, 0);
  for (int i = 0; i < window.size; ++i) {
    const int own = firsts_[skipped + i], start = std::min(own, sources.end() - width);
    const int16_t* const from = rounded_.data() + skipped + i;
    int16_t* const to = &weights[static_cast<size_t>(i) * width + (own - start)];
    for (int k = 0; k < width; ++k) to[k] = from[k * count];
    first[i] = start - sources.first;
  }
}

double Taps::round(size_t count, int taps) {
  double worst;
  vectorized([=, &worst, unit = 1.0 * (1 << precision), exact = exact_.data(), net = spare_.data(),
              gross = spare_.data() + count, rounded = rounded_.reserve(count * taps)] {
    std::fill_n(net, 2 * count, 0.0);
    for (size_t row = 0; row < count * taps; row += count) {
      for (size_t i = 0; i < count; ++i) {
        const double scaled = exact[row + i] * unit;
        const int whole = static_cast<int>(scaled + std::copysign(0.5, scaled));
        rounded[row + i] = static_cast<int16_t>(whole);
        net[i] += whole - scaled;
        gross[i] += std::abs(whole - scaled);
      }
    }
    for (size_t i = 0; i < count; ++i) net[i] = (gross[i] + std::abs(net[i])) / 2;  // all the errors of one sign
    worst = largest_of(net, count);
  });
  return worst;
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
