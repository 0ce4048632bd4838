// Adds the kernels that have one body for every level, and lists them all.

#include "pixels/kernels/color.h"
#include "pixels/kernels/filter.h"
#include "pixels/kernels/floats.h"
#include "pixels/kernels/warp.h"

constexpr Kernels kTable = {place,     transpose,     split,    resize_across, resize_down, look_up,     pillow_grey,
                            grey,      saturate,      turn_hue, sharpen_row,   blur_down,   blur_across, warp_nearest,
                            pair_rows, warp_bilinear, convert,  finish_writes, noise};
