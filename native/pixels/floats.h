// Writes an image into a batch of floats, all at once or as its rows are made.
#pragma once

#include "pixels/image.h"

namespace pixelpipe::pixels {

// Writing floats waits for memory, and making pixels does not. Taking turns at them hides most of that wait.
class FloatWriter {
 public:
  // `planes` has room for `area` values of each channel. `bypass` writes around the cache.
  FloatWriter(const Conversion* conversions, float* planes, size_t area, bool bypass)
      : kernels_(kernels()), conversions_(conversions), planes_(planes), area_(area), bypass_(bypass) {}

  // Says that rows and planes begin this many values apart, with gaps between them.
  void spread(size_t row_step, size_t plane_step) { row_step_ = row_step, plane_step_ = plane_step; }

  // `image` is contiguous and not mirrored, and its first `ready` pixels are final.
  void write(const Image& image, size_t ready) {
    if (row_step_) return write_rows(image, ready / image.width);
    for (int c = 0; c < image.channels; ++c) {
      float* const plane = planes_ + c * area_;
      // Only whole cache lines bypass the cache, so the last one waits for the next turn.
      const size_t waiting = ready == area_ ? 0 : reinterpret_cast<uintptr_t>(plane + ready) % 64 / sizeof(float);
      if (ready <= done_[c] + waiting) continue;
      const uint8_t* const levels = image.data[image.planes == 1 ? 0 : c];
      kernels_.convert(levels + done_[c], conversions_[c], plane + done_[c], ready - waiting - done_[c], bypass_);
      done_[c] = ready - waiting;
    }
  }

  // Rows that are whole cache lines, to be written around the cache.
  struct Lines {
    float* planes = nullptr;
    size_t row_step = 0, plane_step = 0;
    const Conversion* conversions = nullptr;
  };

  // If the rows are such, leaves all the writing to the caller. Otherwise `planes` is null.
  Lines hand_over(const Image& image) {
    const size_t width = image.width;
    const Lines lines = {planes_, row_step_ ? row_step_ : width, row_step_ ? plane_step_ : area_, conversions_};
    const size_t starts =
        reinterpret_cast<uintptr_t>(planes_) | (width | lines.row_step | lines.plane_step) * sizeof(float);
    if (!bypass_ || starts % 64) return {};
    for (size_t& done : done_) done = area_;
    return lines;
  }

  // Writes what is left, for any thread to read.
  void finish(const Image& image) {
    write(image, area_);
    if (bypass_) kernels_.finish_writes();
  }

 private:
  void write_rows(const Image& image, size_t ready) {
    for (int c = 0; c < image.channels; ++c) {
      const uint8_t* const levels = image.data[image.planes == 1 ? 0 : c];
      for (size_t& y = done_[c]; y < ready; ++y) {
        float* const row = planes_ + c * plane_step_ + y * row_step_;
        kernels_.convert(levels + y * image.width, conversions_[c], row, image.width, bypass_);
      }
    }
  }

  const Kernels& kernels_;
  const Conversion* conversions_;
  float* planes_;
  size_t area_;
  bool bypass_;
  size_t row_step_ = 0, plane_step_ = 0;
  size_t done_[kMaxChannels] = {};  // pixels, or rows if they are spread
};

}  // namespace pixelpipe::pixels
