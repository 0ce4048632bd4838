#include "run/opencv_operations.h"

#include <algorithm>

#include "pixels/opencv.h"
#include "run/arguments.h"

namespace pixelpipe::run {
namespace {

namespace opencv = pixels::opencv;
using pixels::Image;
using pixels::Interpolation;
using pixels::Workspace;

// In halves, since arguments travel as doubles.
uint64_t read_key(Arguments& arguments) {
  const auto high = static_cast<int64_t>(arguments.number("key", -0x1p31, 0x1p32));
  return (static_cast<uint64_t>(high) << 32) + static_cast<uint64_t>(arguments.number("key", 0, 0x1p32));
}

void read_resize(Arguments& arguments, Action& action) {
  const Size in = action.in, out = action.out = arguments.size(1);
  auto interpolation = static_cast<Interpolation>(arguments.integer("interpolation", 0, 6));
  if (interpolation == Interpolation::kArea && (out.width > in.width || out.height > in.height)) {
    interpolation = Interpolation::kAreaUp;
  }
  action.x = {in.width, out.width, 0, static_cast<double>(in.width), interpolation, false, true};
  action.y = {in.height, out.height, 0, static_cast<double>(in.height), interpolation, false, true};
}

void read_warp(Arguments& arguments, Action& action) {
  if (std::max(action.in.width, action.in.height) > opencv::kLongestWarpedSide) {
    refuse("%s takes sides of at most %d pixels", arguments.name(), opencv::kLongestWarpedSide);
  }
  action.out = arguments.size(1);
  action.integers[0] = arguments.integer("filter", 0, 3);
  const int border = arguments.integer("border", 0, 9);  // a Border, plus 5 for OpenCV 4's coarser positions
  action.integers[1] = border % 5, action.integers[2] = border / 5;
  action.integers[3] = arguments.left() > 7;  // only a perspective has the last two
  for (int k = 0; k < 8; ++k) {
    action.values[k] = k < 6 || action.integers[3] ? arguments.number("matrix entry", -1e20, 1e20) : 0;
  }
  action.constants = arguments.constants(action.channels);
}

opencv::Warp warp_of(const Action& action) {
  return {action.values,
          action.integers[3] != 0,
          static_cast<opencv::Filter>(action.integers[0]),
          static_cast<opencv::Border>(action.integers[1]),
          action.integers[2] != 0,
          action.constants,
          action.in.width,
          action.in.height};
}

void warp(const Action& action, Image& image, Workspace& workspace) {
  opencv::warp(image, warp_of(action), action.needed, action.wanted, workspace);
}

Rect warp_needs(const Action& action) { return opencv::sources(warp_of(action), action.wanted); }

void trace_warp_back(const Action& action, int* xs, int* ys, int count) {
  opencv::find_nearest(warp_of(action), xs, ys, count);
}

struct Holes {
  static constexpr size_t kFirst = 3;  // the argument with which their tops, lefts, heights and widths begin
  opencv::HoleFill kind;
  uint64_t key;
  std::vector<Rect> rects;

  explicit Holes(const Action& action) {
    Arguments arguments(*action.step, action.row);
    kind = static_cast<opencv::HoleFill>(arguments.integer("kind of fill", 0, 2));
    key = read_key(arguments);
    while (arguments.left() >= 4) rects.push_back(arguments.rect(0, 0));
  }
};

void read_holes(Arguments& arguments, Action& action) {
  const Holes checked(action);
  action.integers[0] = static_cast<int>(pixels::Sampling::kNearest);  // for masks, it only picks pixels
  std::fill_n(action.values, 8, 0.0);
  action.constants = arguments.constants(action.channels);
}

void fill_holes(const Action& action, Image& image, Workspace& workspace) {
  const Holes holes(action);
  opencv::fill_holes(image, action.wanted, holes.rects, holes.kind, action.constants, holes.key, workspace);
}

Rect needs_wanted(const Action& action) { return action.wanted; }

// It is called for every few pixels, so it takes the arguments as they were checked, and passes over most holes.
void find_holes(const Action& action, int* xs, int* ys, int count) {
  const std::vector<Column>& arguments = action.step->arguments;
  int first_row = ys[0], last_row = ys[0];
  for (int i = 0; i < count; ++i) first_row = std::min(first_row, ys[i]), last_row = std::max(last_row, ys[i]);
  for (size_t at = Holes::kFirst; at + 4 <= arguments.size(); at += 4) {
    const auto term = [&](int k) { return static_cast<int>(arguments[at + k][action.row]); };
    const int top = term(0), bottom = top + term(2);
    if (top > last_row || bottom <= first_row) continue;
    const int left = term(1), right = left + term(3);
    for (int i = 0; i < count; ++i) {
      const bool inside = (xs[i] >= left) & (xs[i] < right) & (ys[i] >= top) & (ys[i] < bottom);
      xs[i] = inside ? -1 : xs[i];
    }
  }
}

void read_factor_and_offset(Arguments& arguments, Action& action) {
  action.values[0] = arguments.number("factor", -1e9, 1e9);
  action.values[1] = arguments.number("offset", -1e9, 1e9);
}

void scale_levels(const Action& action, Image& image, Workspace& workspace) {
  opencv::scale_levels(image, action.values[0], action.values[1], workspace);
}

void scale_with_mean(const Action& action, Image& image, Workspace& workspace) {
  const double mean = opencv::mean_level(image, false, workspace);
  opencv::scale_levels(image, action.values[0], action.values[1] * mean, workspace);
}

void read_factor(Arguments& arguments, Action& action) { action.values[0] = arguments.number("factor", 0, 1e9); }

void contrast(const Action& action, Image& image, Workspace& workspace) {
  const double factor = action.values[0], mean = opencv::mean_level(image, true, workspace);
  opencv::scale_levels(image, factor, factor == 0 ? mean + 0.5 : mean * (1 - factor), workspace);
}

template <void (*kStep)(Image&, double, Workspace&)>
void with_factor(const Action& action, Image& image, Workspace& workspace) {
  kStep(image, action.values[0], workspace);
}

void read_grey(Arguments& arguments, Action& action) {
  action.integers[0] = arguments.integer("method", 0, 3);
  action.channels = arguments.integer("number of channels", 1, 3);
  if (action.channels == 2) refuse("%s makes 1 or 3 channels, not 2", arguments.name());
}

void to_grey(const Action& action, Image& image, Workspace& workspace) {
  opencv::to_grey(image, static_cast<opencv::Grey>(action.integers[0]), action.channels, workspace);
}

void read_shifts(Arguments& arguments, Action& action) {
  action.integers[0] = arguments.integer("hue", 0, 179);
  action.integers[1] = arguments.integer("saturation", -255, 255);
  action.integers[2] = arguments.integer("value", -255, 255);
}

void shift_hsv(const Action& action, Image& image, Workspace& workspace) {
  opencv::shift_hsv(image, action.integers[0], action.integers[1], action.integers[2], workspace);
}

void read_stroke(Arguments& arguments, Action& action) {
  action.integers[0] = arguments.integer("kernel size", 3, opencv::kLongestStroke);
  if (action.integers[0] % 2 == 0) refuse("%s: the kernel size must be odd", arguments.name());
  for (int k = 0; k < 6; ++k) action.values[k] = arguments.number("stroke", -1e9, 1e9);
}

void motion_blur(const Action& action, Image& image, Workspace& workspace) {
  const double* const v = action.values;
  opencv::motion_blur(image, {action.integers[0], v[0], v[1], v[2], v[3], v[4], v[5]}, workspace);
}

void read_noise(Arguments& arguments, Action& action) {
  action.values[0] = arguments.number("mean", -1e6, 1e6);
  action.values[1] = arguments.number("deviation", 0, 1e6);
  action.key = read_key(arguments);
  action.integers[0] = arguments.integer("sharing", 0, 1);
}

void add_noise(const Action& action, Image& image, Workspace& workspace) {
  opencv::add_noise(image, static_cast<float>(action.values[0]), static_cast<float>(action.values[1]), action.key,
                    action.integers[0], workspace);
}

}  // namespace

std::vector<Operation> with_opencv_operations(std::vector<Operation> table) {
  const Operation rows[] = {
      {"opencv_resize", Kind::kResize, 0, read_resize},
      {"opencv_warp", Kind::kAffine, 0, read_warp, warp, warp_needs, trace_warp_back},
      {"holes", Kind::kAffine, 0, read_holes, fill_holes, needs_wanted, find_holes},
      {"scale_levels", Kind::kPixels, kPointwise, read_factor_and_offset, scale_levels},
      {"scale_with_mean", Kind::kPixels, 0, read_factor_and_offset, scale_with_mean},
      {"gamma", Kind::kPixels, kPointwise, read_factor, with_factor<opencv::gamma>},
      {"opencv_contrast", Kind::kPixels, kGreyOrRgb, read_factor, contrast},
      {"opencv_saturation", Kind::kPixels, kPointwise | kGreyOrRgb, read_factor, with_factor<opencv::saturate>},
      {"opencv_grey", Kind::kPixels, kPointwise | kGreyOrRgb, read_grey, to_grey},
      {"shift_hsv", Kind::kPixels, kPointwise | kGreyOrRgb, read_shifts, shift_hsv},
      {"motion_blur", Kind::kPixels, 0, read_stroke, motion_blur},
      {"add_noise", Kind::kPixels, 0, read_noise, add_noise},
  };
  table.insert(table.end(), std::begin(rows), std::end(rows));
  return table;
}

}  // namespace pixelpipe::run
