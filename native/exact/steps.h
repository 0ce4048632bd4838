// Steps that give Pillow's bytes exactly, for deferred images. Each replaces `image` by its result.
//
// Pillow truncates most of its results, so the last bit of a sum can decide a level. The type and the order of every
// operation on floats here is therefore part of the result.
#pragma once

#include "exact/weights.h"
#include "pixels/image.h"

namespace pixelpipe::exact {

using pixels::Image;
using pixels::Workspace;

// resample.cpp

// One pass of a resize. `image` holds the sources of `window`.
void resample(Image& image, const Pass& pass, pixels::Span window, Workspace& workspace);

// warp.cpp

struct Warp {
  const double* matrix;  // all of a 3×3 but its last 1, which takes (x + 0.5, y + 0.5, 1) of the output to the source
  bool perspective;
  Filter filter;  // nearest, bilinear or bicubic
  const float* fill;
};

// Makes only the part `window` of the result.
void warp(Image& image, const Warp& map, const Rect& window, Workspace& workspace);

// color.cpp

// `tables` has 256 levels for each channel.
void look_up(Image& image, const float* tables, Workspace& workspace);
void to_grey(Image& image, Workspace& workspace);
// These blend the image, which has this share, with one level, with the mean of its grey, and with its grey.
void blend_with_level(Image& image, int base, float share, Workspace& workspace);
void contrast(Image& image, float share, Workspace& workspace);
void saturate(Image& image, float share, Workspace& workspace);
void to_hsv(Image& image, Workspace& workspace);
void from_hsv(Image& image, Workspace& workspace);

// convolve.cpp

// Applies a 3×3 kernel, whose first row is the lowest, and blends that with the image itself, which has this share.
// The outermost pixels are not filtered.
void convolve(Image& image, const float* kernel, float offset, float share, Workspace& workspace);

}  // namespace pixelpipe::exact
