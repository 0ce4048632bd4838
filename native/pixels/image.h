// An image on its way through the steps, and the memory that they work in.
#pragma once

#include <cstddef>
#include <cstdint>

#include "common/plane.h"
#include "common/scratch.h"
#include "pixels/kernels.h"

namespace pixelpipe::pixels {

// Planes of one shape, with kSlack readable bytes around them. Steps never write to an image that they are given.
struct Image {
  uint8_t* data[kMaxChannels] = {};
  std::ptrdiff_t stride = 0;
  int width = 0;
  int height = 0;
  int channels = 0;
  int planes = 0;         // `channels`, or 1 if they are all the same, so that grey is worked on once
  bool mirrored = false;  // rows are stored right to left, for a later step to undo at no cost

  size_t area() const { return static_cast<size_t>(width) * height; }
  Plane plane(int c) const { return {data[c], stride, width, height}; }
  ConstPlane input(int c) const { return read_only(plane(c)); }

  // Gives each channel a plane, though they share memory.
  void separate() {
    for (; planes < channels; ++planes) data[planes] = data[0];
  }

  void crop(const Rect& rect) {
    const int left = mirrored ? width - rect.right() : rect.left;
    for (int c = 0; c < planes; ++c) data[c] += rect.top * stride + left;
    width = rect.width;
    height = rect.height;
  }

  void flip_across() { mirrored = !mirrored; }

  void flip_down() {
    for (int c = 0; c < planes; ++c) data[c] += (height - 1) * stride;
    stride = -stride;
  }
};

class Canvas {
 public:
  // An image with the channels and planes of `like`. The one made before it is lost.
  Image make(const Image& like, int width, int height, std::ptrdiff_t stride) {
    const size_t pitch = (static_cast<size_t>(stride) * height + 2 * kSlack - 1) / kSlack * kSlack;
    uint8_t* start = bytes_.reserve(kSlack + pitch * like.planes) + kSlack;
    Image image{{}, stride, width, height, like.channels, like.planes, false};
    for (int c = 0; c < like.planes; ++c) image.data[c] = start + c * pitch;
    return image;
  }

  void trim(size_t kept_bytes) {
    if (bytes_.capacity() > kept_bytes) bytes_.release();
  }

 private:
  Scratch<uint8_t> bytes_;
};

// One thread's working memory. Steps draw on two canvases in turn, each reading what the one before wrote.
class Workspace {
 public:
  Image next(const Image& like, int width, int height, std::ptrdiff_t stride) {
    turn_ = !turn_;
    return canvases_[turn_].make(like, width, height, stride);
  }
  Image next(const Image& like, int width, int height) { return next(like, width, height, width); }
  Image next(const Image& like) { return next(like, like.width, like.height); }

  // Memory for use within one step.
  template <typename T>
  T* temporary(size_t count) {
    return reinterpret_cast<T*>(temporary_.reserve(count * sizeof(T) + 2 * kSlack));
  }

  // Gives back the buffers that a large image has grown.
  void trim(size_t kept_bytes) {
    for (Canvas& canvas : canvases_) canvas.trim(kept_bytes);
    for (Canvas& canvas : spare) canvas.trim(kept_bytes);
    if (floats.capacity() * sizeof(float) > kept_bytes) floats.release();
    if (temporary_.capacity() > kept_bytes) temporary_.release();
  }

  Taps across, down;
  LaneTaps lanes;
  Scratch<float> floats;  // of an image that is to have 16-bit floats
  Canvas spare[2];        // for use within one step

 private:
  Canvas canvases_[2];
  bool turn_ = false;
  Scratch<uint8_t> temporary_;
};

}  // namespace pixelpipe::pixels
