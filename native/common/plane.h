// Views of pixels that someone else owns.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pixelpipe {

struct Rect {
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;

  int right() const { return left + width; }
  int bottom() const { return top + height; }
};

// One channel of an image.
template <typename T>
struct PlaneOf {
  T* data = nullptr;
  std::ptrdiff_t stride = 0;  // in elements; negative for a plane that is stored bottom up
  int width = 0;
  int height = 0;

  T* row(int y) const { return data + y * stride; }
  PlaneOf crop(const Rect& rect) const { return {row(rect.top) + rect.left, stride, rect.width, rect.height}; }
};

using Plane = PlaneOf<uint8_t>;
using ConstPlane = PlaneOf<const uint8_t>;

inline ConstPlane read_only(const Plane& plane) { return {plane.data, plane.stride, plane.width, plane.height}; }

}  // namespace pixelpipe
