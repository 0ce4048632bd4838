#include "exact/weights.h"

#include <algorithm>
#include <cmath>

namespace pixelpipe::exact {
namespace {

using pixels::Span;

constexpr double kPi = 3.14159265358979323846;
constexpr double kSupports[] = {0.5, 3, 1, 2, 0.5, 1, 2.5, 4.5};  // for each Filter

// The system's sine, since that is Pillow's too.
double sinc(double x) { return x == 0 ? 1 : std::sin(x * kPi) / (x * kPi); }
double squared(double x) { return x * x; }

double box(double x) { return x > -0.5 && x <= 0.5; }
double triangle(double x) { return std::max(1 - std::abs(x), 0.0); }
double lanczos(double x) { return x >= -3 && x < 3 ? sinc(x) * sinc(x / 3) : 0; }

double hamming(double x) {
  x = std::abs(x);
  return x == 0 ? 1 : x < 1 ? sinc(x) * (0.54f + 0.46f * std::cos(x * kPi)) : 0;
}

double cubic(double x) {
  x = std::abs(x);
  const double near = (1.5 * x - 2.5) * x * x + 1, far = (((x - 5) * x + 8) * x - 4) * -0.5;
  return x < 1 ? near : x < 2 ? far : 0;
}

// John Costella's Magic Kernel Sharp.
double magic_2013(double x) {
  x = std::abs(x);
  if (x < 0.5) return 17.0 / 16 - 1.75 * squared(x);
  return x < 1.5 ? (1 - x) * (1.75 - x) : x < 2.5 ? -0.125 * squared(x - 2.5) : 0;
}

double magic_2021(double x) {
  x = std::abs(x);
  if (x < 0.5) return 577.0 / 576 - 239.0 / 144 * squared(x);
  if (x < 1.5) return 35.0 / 36 * (x - 1) * (x - 239.0 / 140);
  if (x < 2.5) return 1.0 / 6 * (x - 2) * (65.0 / 24 - x);
  return x < 3.5 ? 1.0 / 36 * (x - 3) * (x - 3.75) : x < 4.5 ? -1.0 / 288 * squared(x - 4.5) : 0;
}

struct Geometry {
  const Pass& pass;
  double scale, stretch, reach;

  explicit Geometry(const Pass& pass)
      : pass(pass),
        scale(static_cast<double>(pass.end - pass.start) / pass.outputs),
        stretch(std::max(scale, 1.0)),
        reach(kSupports[static_cast<int>(pass.filter)] * stretch) {}

  double centre(int output) const { return pass.start + (output + 0.5) * scale; }

  Span span(int output) const {
    const double middle = centre(output);
    const int first = std::clamp(static_cast<int>(middle - reach + 0.5), 0, pass.inputs - 1);
    return {first, std::clamp(static_cast<int>(middle + reach + 0.5), first + 1, pass.inputs) - first};
  }
};

template <double (*kCurve)(double)>
void weigh(const Geometry& geometry, int output, Span span, double* heights, int32_t* weights) {
  const double middle = geometry.centre(output), inverse = 1 / geometry.stretch;
  double total = 0;
  for (int k = 0; k < span.size; ++k) total += heights[k] = kCurve((span.first + k - middle + 0.5) * inverse);
  if (total == 0) total = 1;
  for (int k = 0; k < span.size; ++k) {
    const double weight = std::clamp(heights[k] / total, -1.9, 1.9);  // no filter comes near these bounds
    weights[k] = static_cast<int32_t>(std::copysign(0.5, weight) + weight * (1 << kWeightBits));
  }
}

constexpr decltype(&weigh<box>) kWeighers[] = {nullptr,    weigh<lanczos>, weigh<triangle>,   weigh<cubic>,
                                               weigh<box>, weigh<hamming>, weigh<magic_2013>, weigh<magic_2021>};

}  // namespace

Span Pass::sources(Span window) const {
  const Geometry geometry(*this);
  const int margin = filter == Filter::kNearest;  // for the drift of its sum
  const int first = std::max(geometry.span(window.first).first - margin, 0);
  return {first, std::min(geometry.span(window.end() - 1).end() + margin, inputs) - first};
}

void Weights::compute(const Pass& pass, Span window) {
  const Geometry geometry(pass);
  const Span sources = pass.sources(window);
  const bool nearest = pass.filter == Filter::kNearest;
  pitch_ = ((nearest ? 1 : static_cast<size_t>(std::min<double>(2 * geometry.reach + 2, pass.inputs))) + 3) / 4 * 4;
  spans.resize(window.size);
  heights_.resize(pitch_);
  values_.assign(pitch_ * window.size, 0);
  Stepper stepper(pass.start, geometry.scale, nearest ? window.first : 0);
  for (int i = 0; i < window.size; ++i) {
    int32_t* const weights = &values_[i * pitch_];
    if (nearest) {
      const int pixel = stepper.next(pass.inputs);
      spans[i] = {pixel < 0 ? sources.end() - 1 : std::clamp(pixel, sources.first, sources.end() - 1), 1};
      weights[0] = pixel < 0 ? 0 : 1 << kWeightBits;
    } else {
      spans[i] = geometry.span(window.first + i);
      kWeighers[static_cast<int>(pass.filter)](geometry, window.first + i, spans[i], heights_.data(), weights);
    }
    spans[i].first -= sources.first;
  }
}

}  // namespace pixelpipe::exact
