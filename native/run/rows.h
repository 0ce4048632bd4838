// One plane of samples of any type, read a row at a time as the floats or doubles that kernels compute in.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <utility>
#include <vector>

#include "common/plane.h"
#include "common/vectorized.h"
#include "run/sample_types.h"

namespace pixelpipe::run {

// Reads `count` samples that lie `step` bytes apart.
template <typename T, typename Real>
void load_row(const uint8_t* from, std::ptrdiff_t step, int count, Real* to) {
  using Held = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;  // a file's booleans may hold any byte
  const auto load = [=](auto apart) {
    for (int x = 0; x < count; ++x) {
      Held sample;
      std::memcpy(&sample, from + x * apart, sizeof sample);
      to[x] = static_cast<Real>(static_cast<T>(sample));
    }
  };
  using Next = std::integral_constant<std::ptrdiff_t, sizeof(T)>;
  if (step == Next::value) return vectorized([=] { load(Next{}); });
  if (step == -Next::value) return vectorized([=] { load(std::integral_constant<std::ptrdiff_t, -Next::value>{}); });
  load(step);
}

// Crops, flips, turns and changes of each value only alter this description, so they cost no pass over the plane.
template <typename Real>
class Rows {
 public:
  using Load = void(const uint8_t* from, std::ptrdiff_t step, int count, Real* to);

  // Steps are in bytes.
  void show(const uint8_t* data, std::ptrdiff_t row_step, std::ptrdiff_t column_step, int width, int height,
            Load* load) {
    data_ = data, row_step_ = row_step, column_step_ = column_step, width_ = width, height_ = height, load_ = load;
    changes_.clear();
  }

  void show(PlaneOf<Real> plane) {
    constexpr std::ptrdiff_t kBytes = sizeof(Real);
    show(reinterpret_cast<const uint8_t*>(plane.data), plane.stride * kBytes, kBytes, plane.width, plane.height,
         load_row<Real, Real>);
  }

  int width() const { return width_; }
  int height() const { return height_; }

  void flip_across() { data_ += (width_ - 1) * column_step_, column_step_ = -column_step_; }
  void flip_down() { data_ += (height_ - 1) * row_step_, row_step_ = -row_step_; }
  void transpose() { std::swap(row_step_, column_step_), std::swap(width_, height_); }

  // To the nearest whole number in a range, with halves going to the even one. A NaN becomes `low`.
  void round(Real low, Real high) { changes_.push_back({Change::kRound, low, high}); }
  // To a byte's level, with halves going up.
  void round_level() { changes_.push_back({Change::kLevel, 0, 0}); }
  // These two compute in float32.
  void scale(float factor) { changes_.push_back({Change::kScale, factor, 0}); }
  void normalize(float mean, float deviation) { changes_.push_back({Change::kNormalize, mean, deviation}); }

  void read(int y, Real* to) const {
    load_(data_ + y * row_step_, column_step_, width_, to);
    for (const Change change : changes_) vectorized([change, to, count = width_] { change.apply(to, count); });
  }

 private:
  struct Change {
    enum { kRound, kLevel, kScale, kNormalize } kind;
    Real first, second;

    void apply(Real* values, int count) const {
      const Real a = first, b = second;
      if (kind == kRound) {
        constexpr Real kNoFractions = sizeof(Real) == 4 ? 0x1.8p23 : 0x1.8p52;
        for (int x = 0; x < count; ++x) {
          const Real whole = values[x] + kNoFractions - kNoFractions, raised = whole > a ? whole : a;
          values[x] = raised < b ? raised : b;
        }
      } else if (kind == kLevel) {
        for (int x = 0; x < count; ++x) values[x] = std::clamp(static_cast<int>(values[x] + Real(0.5)), 0, 255);
      } else if (kind == kScale) {
        for (int x = 0; x < count; ++x) values[x] = static_cast<float>(values[x]) * static_cast<float>(a);
      } else {
        for (int x = 0; x < count; ++x) {
          values[x] = (static_cast<float>(values[x]) - static_cast<float>(a)) / static_cast<float>(b);
        }
      }
    }
  };

  const uint8_t* data_ = nullptr;
  std::ptrdiff_t row_step_ = 0, column_step_ = 0;
  int width_ = 0, height_ = 0;
  Load* load_ = nullptr;
  std::vector<Change> changes_;
};

}  // namespace pixelpipe::run
