// Adds the kernels that have one body for every level, and lists them all.

#include "pixels/kernels/color.h"
#include "pixels/kernels/filter.h"
#include "pixels/kernels/floats.h"
#include "pixels/kernels/halves.h"
#include "pixels/kernels/warp.h"
// It builds on warp.h.
#include "pixels/kernels/cubic.h"

constexpr Kernels kTable = {place,        transpose,   split,         resize_across, resize_down, weigh_rows,
                            look_up,      pillow_grey, grey,          saturate,      turn_hue,    sharpen_row,
                            blur_down,    blur_across, box_row,       warp_nearest,  pair_rows,   warp_bilinear,
                            warp_bicubic, convert,     finish_writes, noise,         to_halves,   normalize_halves};
