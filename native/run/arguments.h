// Reads a step's arguments for one image, in order. Every value that reaches a kernel is checked here.
#pragma once

#include <cstdio>
#include <limits>
#include <stdexcept>

#include "run/plan.h"

namespace pixelpipe::run {

// A float holds any side exactly.
constexpr int kMaxSide = 1 << 24;
constexpr double kHuge = std::numeric_limits<float>::max();

template <typename... Values>
[[noreturn]] __attribute__((noinline)) void refuse(const char* format, Values... values) {
  char message[256];
  std::snprintf(message, sizeof message, format, values...);
  throw std::invalid_argument(message);
}

class Arguments {
 public:
  Arguments(const Step& step, size_t row) : step_(step), row_(row) {}

  double number(const char* what, double low, double high) {
    if (left() == 0) refuse("%s lacks its %s", name(), what);
    const double value = step_.arguments[next_++][row_];
    if (!(value >= low && value <= high)) {
      refuse("%s: the %s is %.10g, but must be from %.10g to %.10g", name(), what, value, low, high);
    }
    return value;
  }

  int integer(const char* what, int low, int high) {
    const double value = number(what, low, high);
    const int whole = static_cast<int>(value);
    if (whole != value) refuse("%s: the %s is %.10g, but must be a whole number", name(), what, value);
    return whole;
  }

  Size size(int smallest) {
    const int height = integer("height", smallest, kMaxSide);
    return {integer("width", smallest, kMaxSide), height};
  }

  Rect rect(int lowest_corner, int smallest) {
    const int top = integer("top", lowest_corner, kMaxSide), left = integer("left", lowest_corner, kMaxSide);
    const Size extent = size(smallest);
    return {left, top, extent.width, extent.height};
  }

  const float* constants(size_t count) const {
    if (step_.constants.size() != count) {
      refuse("%s has %zu constants, but needs %zu", name(), step_.constants.size(), count);
    }
    return step_.constants.data();
  }

  size_t left() const { return step_.arguments.size() - next_; }
  const char* name() const { return step_.operation->name; }

 private:
  const Step& step_;
  size_t row_, next_ = 0;
};

}  // namespace pixelpipe::run
