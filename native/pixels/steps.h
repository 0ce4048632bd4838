// What can be done to an image, with the meaning that torchvision gives it on uint8 tensors.
// Each step replaces `image` by its result. Arguments are trusted: run/plan.cpp checks them.
#pragma once

#include "pixels/floats.h"
#include "pixels/image.h"

namespace pixelpipe::pixels {

// layout.cpp

// Any array of bytes with three axes. Strides may be negative.
struct Array {
  const uint8_t* data = nullptr;
  int channels = 0, height = 0, width = 0;
  std::ptrdiff_t channel_stride = 0, row_stride = 0, column_stride = 0;
  // The allocation that it is part of, which may be read.
  const uint8_t* begin = nullptr;
  const uint8_t* end = nullptr;
};

enum class Edge { kConstant, kRepeat, kReflect, kSymmetric };

// A region of `array`: in place if the kernels can read it there, else copied to `canvas`.
Image view(const Array& array, const Rect& region, Canvas& canvas);
// Makes rows contiguous and left to right.
void settle(Image& image, Workspace& workspace);
// Puts the image, which may be empty, at (left, top) of a larger one. `fill` has a value per channel.
void surround(Image& image, int left, int top, int width, int height, const float* fill, Workspace& workspace);
// The pixel that stands at `position` when a line of `size` pixels is continued both ways.
int continued(int position, int size, Edge edge);
// `image` is the part `held` of one of whole_width x whole_height; gives the part `wanted` of its continuation.
void continue_edges(Image& image, const Rect& held, int whole_width, int whole_height, const Rect& wanted, Edge edge,
                    Workspace& workspace);
void transpose(Image& image, Workspace& workspace);
void permute(Image& image, const int* order);

// resize.cpp

// `image` holds the sources of `window`. With `mirrored`, the result is stored right to left. A `writer`
// may be given the rows as they are made.
void resize(Image& image, const Axis& x, const Axis& y, const Rect& window, bool mirrored, Workspace& workspace,
            FloatWriter* writer);

// warp.cpp

// The first three are torch's.
enum class Sampling { kNearest, kBilinear, kBicubic, kPillowBilinear, kPillowBicubic };

struct Warp {
  const double* matrix;  // all of a 3×3 but its last 1, which takes (x + 0.5, y + 0.5, 1) of the output to the source
  int width, height;
  Sampling sampling;
  const float* fill;  // null, or a value per channel

  bool is_cubic() const { return sampling == Sampling::kBicubic || sampling == Sampling::kPillowBicubic; }
  bool is_pillows() const { return sampling >= Sampling::kPillowBilinear; }
};

// The terms from which the kernels compute the positions of the first row.
WarpRow first_row(const Warp& map, int source_width, int source_height);
void warp(Image& image, const Warp& map, Workspace& workspace);

// color.cpp

void look_up_levels(const uint8_t* in, const uint8_t* table, uint8_t* out, size_t count);
uint64_t sum_levels(const uint8_t* levels, size_t count);
void brightness(Image& image, double factor, Workspace& workspace);
void contrast(Image& image, double factor, Workspace& workspace);
void saturation(Image& image, double factor, Workspace& workspace);
void hue(Image& image, double turn, Workspace& workspace);
void posterize(Image& image, int bits, Workspace& workspace);
void solarize(Image& image, double threshold, Workspace& workspace);
// Adds `amount` to the levels under 128.
void solarize_add(Image& image, int amount, Workspace& workspace);
void autocontrast(Image& image, Workspace& workspace);
void equalize(Image& image, Workspace& workspace);
void grayscale(Image& image, int channels, Workspace& workspace);

// filter.cpp

void sharpness(Image& image, double factor, Workspace& workspace);
void blur(Image& image, int kernel_width, int kernel_height, double sigma_x, double sigma_y, Workspace& workspace);
// Pillow's stand-in for a Gaussian: three boxes along each axis.
void box_blur(Image& image, double sigma_x, double sigma_y, Workspace& workspace);

// erase.cpp

// A patch is filled with a value per channel or, if `values` is null, with the noise of `key`. It may overhang.
struct Patch {
  Rect rect;
  const float* values;
  uint64_t key;
  bool flat = false;  // one value of the noise for each channel, not one for each pixel
};

void erase(Image& image, const Patch& patch, Workspace& workspace);
void erase(float* planes, int channels, int width, int height, const Patch& patch);

// As torch stores a float in a byte: truncated, then wrapped.
inline uint8_t to_level(float value) { return static_cast<uint8_t>(value > -2e9f && value < 2e9f ? int(value) : 0); }

// Separates the channels of a grey image unless all get the same value.
inline void separate_for(Image& image, const float* values) {
  for (int c = 1; c < image.channels; ++c) {
    if (values[c] != values[0]) image.separate();
  }
}

}  // namespace pixelpipe::pixels
