// Adds the kernels that have one body for every level, and lists them all.

// Each builds on those before it.
// clang-format off
#include "pixels/kernels/derived.h"
#include "pixels/kernels/blur.h"
#include "pixels/kernels/channels.h"
#include "pixels/kernels/color.h"
#include "pixels/kernels/filter.h"
#include "pixels/kernels/floats.h"
#include "pixels/kernels/halves.h"
#include "pixels/kernels/sampling.h"
#include "pixels/kernels/warp.h"
#include "pixels/kernels/cubic.h"
// clang-format on

// The plain level, which has no vectors of bytes, defines its own.
#ifndef PP_PLAIN_KERNELS
#include "pixels/kernels/hue.h"
#endif

constexpr Kernels kTable = {place,     transpose,       split,        resize_across, resize_down,   weigh_rows,
                            look_up,   follow_ramp,     pillow_grey,  grey,          sum_grey,      saturate,
                            turn_hue,  sharpen_row,     blur_down,    blur_across,   box_row,       warp_nearest,
                            pair_rows, warp_bilinear,   warp_bicubic, convert,       finish_writes, noise,
                            to_halves, normalize_halves};
