#include "run/exact_operations.h"

#include "exact/steps.h"
#include "run/arguments.h"

namespace pixelpipe::run {
namespace {

using exact::Filter;
using pixels::Image;
using pixels::Workspace;

void read_pass(Arguments& arguments, Action& action) {
  exact::Pass& pass = action.pass;
  pass.down = arguments.integer("axis", 0, 1);
  int& side = pass.down ? action.out.height : action.out.width;
  pass.inputs = side;
  pass.outputs = side = arguments.integer("length", 1, kMaxSide);
  pass.filter = static_cast<Filter>(arguments.integer("filter", 0, 7));
  pass.start = static_cast<float>(arguments.number("start", 0, pass.inputs));
  pass.end = static_cast<float>(arguments.number("end", pass.start, pass.inputs));
}

void resample(const Action& action, Image& image, Workspace& workspace) {
  const Rect& wanted = action.wanted;
  const auto window =
      action.pass.down ? pixels::Span{wanted.top, wanted.height} : pixels::Span{wanted.left, wanted.width};
  exact::resample(image, action.pass, window, workspace);
}

void read_warp(Arguments& arguments, Action& action) {
  action.out = arguments.size(1);
  action.integers[0] = arguments.integer("filter", 0, 3);
  if (static_cast<Filter>(action.integers[0]) == Filter::kLanczos) refuse("%s has no Lanczos filter", arguments.name());
  action.integers[1] = arguments.left() > 6;  // only a perspective has the last two
  for (int k = 0; k < 8; ++k) {
    action.values[k] = k < 6 || action.integers[1] ? arguments.number("matrix entry", -1e20, 1e20) : 0;
  }
  action.constants = arguments.constants(action.channels);
}

void warp(const Action& action, Image& image, Workspace& workspace) {
  const exact::Warp map = {action.values, action.integers[1] != 0, static_cast<Filter>(action.integers[0]),
                           action.constants};
  exact::warp(image, map, action.wanted, workspace);
}

void read_tables(Arguments& arguments, Action& action) {
  action.constants = arguments.constants(256 * action.channels);
}

void look_up(const Action& action, Image& image, Workspace& workspace) {
  exact::look_up(image, action.constants, workspace);
}

void read_rgb(Arguments& arguments, Action& action) {
  if (action.channels != 3) refuse("%s needs 3 channels, not %d", arguments.name(), action.channels);
}

void read_grey(Arguments& arguments, Action& action) {
  read_rgb(arguments, action);
  action.channels = 1;
}

void read_share(Arguments& arguments, Action& action) { action.values[0] = arguments.number("share", -1e20, 1e20); }

template <void (*kStep)(Image&, float, Workspace&)>
void with_share(const Action& action, Image& image, Workspace& workspace) {
  kStep(image, static_cast<float>(action.values[0]), workspace);
}

void read_level(Arguments& arguments, Action& action) {
  read_share(arguments, action);
  action.integers[0] = arguments.integer("level", 0, 255);
}

void blend(const Action& action, Image& image, Workspace& workspace) {
  exact::blend_with_level(image, action.integers[0], static_cast<float>(action.values[0]), workspace);
}

void read_kernel(Arguments& arguments, Action& action) {
  read_share(arguments, action);
  action.values[1] = arguments.number("offset", -1e20, 1e20);
  action.constants = arguments.constants(9);
}

void convolve(const Action& action, Image& image, Workspace& workspace) {
  exact::convolve(image, action.constants, static_cast<float>(action.values[1]), static_cast<float>(action.values[0]),
                  workspace);
}

template <void (*kStep)(Image&, Workspace&)>
void plain(const Action&, Image& image, Workspace& workspace) {
  kStep(image, workspace);
}

}  // namespace

std::vector<Operation> with_exact_operations(std::vector<Operation> table) {
  const Operation rows[] = {
      {"resample", Kind::kResample, 0, read_pass, resample},
      {"pillow_warp", Kind::kPixels, 0, read_warp, warp},
      {"look_up", Kind::kPixels, kPointwise, read_tables, look_up},
      {"pillow_grey", Kind::kPixels, kPointwise, read_grey, plain<exact::to_grey>},
      {"pillow_saturation", Kind::kPixels, kPointwise | kGreyOrRgb, read_share, with_share<exact::saturate>},
      {"pillow_contrast", Kind::kPixels, kGreyOrRgb, read_share, with_share<exact::contrast>},
      {"blend", Kind::kPixels, kPointwise, read_level, blend},
      {"to_hsv", Kind::kPixels, kPointwise, read_rgb, plain<exact::to_hsv>},
      {"from_hsv", Kind::kPixels, kPointwise, read_rgb, plain<exact::from_hsv>},
      {"convolve", Kind::kPixels, 0, read_kernel, convolve},
  };
  table.insert(table.end(), std::begin(rows), std::end(rows));
  return table;
}

}  // namespace pixelpipe::run
