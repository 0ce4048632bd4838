// The geometry of a plan: which pixels each action needs, and how far the source may be shrunk.
#include <algorithm>
#include <cmath>

#include "codecs/jpeg/decoder.h"
#include "run/plan.h"
#include "run/smooth.h"

namespace pixelpipe::run {
namespace {

using pixels::Edge;
using pixels::Span;

Rect rect_of(Span x, Span y) { return {x.first, y.first, x.size, y.size}; }

// The pixels of a line that appear in `shown`, a stretch of its continuation.
Span covered(Span shown, int size, Edge edge) {
  int low = std::max(shown.first, 0), high = std::min(shown.end(), size) - 1;
  if (edge == Edge::kConstant) return {low, std::max(high - low + 1, 0)};
  if (shown.first < -size + 1 || shown.end() >= 2 * size) return {0, size};
  if (low > high) low = size, high = 0;
  for (int end : {shown.first, shown.end() - 1}) {
    low = std::min(low, pixels::continued(end, size, edge));
    high = std::max(high, pixels::continued(end, size, edge));
  }
  return {low, high - low + 1};
}

Rect needed_by(const Action& action) {
  if (action.operation->needs) return action.operation->needs(action);
  const Rect& wanted = action.wanted;
  switch (action.kind) {
    case Kind::kCrop:
    case Kind::kPad:
      return rect_of(covered({action.rect.left + wanted.left, wanted.width}, action.in.width, action.edge),
                     covered({action.rect.top + wanted.top, wanted.height}, action.in.height, action.edge));
    case Kind::kResize:
      return rect_of(action.x.sources({wanted.left, wanted.width}), action.y.sources({wanted.top, wanted.height}));
    case Kind::kResample: {
      const Span x = {wanted.left, wanted.width}, y = {wanted.top, wanted.height};
      return action.pass.down ? rect_of(x, action.pass.sources(y)) : rect_of(action.pass.sources(x), y);
    }
    case Kind::kAffine:
      return action.warps_in_part ? warp_sources(action) : Rect{0, 0, action.in.width, action.in.height};
    case Kind::kToFloat:
    case Kind::kNormalize:
      return wanted;
    case Kind::kHflip:
      return {action.in.width - wanted.right(), wanted.top, wanted.width, wanted.height};
    case Kind::kVflip:
      return {wanted.left, action.in.height - wanted.bottom(), wanted.width, wanted.height};
    case Kind::kTranspose:
      return {wanted.top, wanted.left, wanted.height, wanted.width};
    default:
      return action.operation->traits & kPointwise ? wanted : Rect{0, 0, action.in.width, action.in.height};
  }
}

// The 8-bit kernels are several times as fast for each pixel, but they need all of the input in memory.
bool is_small_part_of_scene(const Action& warp) {
  const auto area = [](auto size) { return int64_t{size.width} * size.height; };
  const bool has_torch_sampling = warp.integers[0] <= static_cast<int>(pixels::Sampling::kBicubic);
  return has_torch_sampling && area(warp.in) > 1 << 22 && 8 * area(warp.wanted) <= area(warp.out);
}

bool only_rearranges(const Action& action) {
  if (action.kind != Kind::kCrop) {
    return action.kind == Kind::kHflip || action.kind == Kind::kVflip || action.kind == Kind::kTranspose;
  }
  const Rect& rect = action.rect;
  return rect.left >= 0 && rect.top >= 0 && rect.right() <= action.in.width && rect.bottom() <= action.in.height;
}

// One axis of a shrunk image: its number of pixels, and the exact part of them that stands for the full-size image.
struct Line {
  int size;
  double origin, extent;

  Span crop(int first, int count, int shrink) {
    origin += static_cast<double>(first) / shrink;
    extent = static_cast<double>(count) / shrink;
    const int start = static_cast<int>(origin);
    size = static_cast<int>(std::ceil(origin + extent)) - start;
    origin -= start;
    return {start, size};
  }

  void flip() { origin = size - origin - extent; }

  void feed(pixels::Axis& axis) const {
    axis = {size, axis.outputs, origin, extent, axis.interpolation, axis.antialias};
  }
};

}  // namespace

int Plan::largest_shrink() const {
  const auto resize = std::find_if_not(actions.begin(), actions.end(), only_rearranges);
  if (resize == actions.end() || resize->kind != Kind::kResize || !resize->x.antialias) return 1;
  const int spare = std::min(resize->in.width / resize->out.width, resize->in.height / resize->out.height);
  return spare >= 8 ? 8 : spare >= 4 ? 4 : spare >= 2 ? 2 : 1;
}

void Plan::shrink_source(int shrink) {
  Line x{jpeg::shrunk(source_.width, shrink), 0, static_cast<double>(source_.width) / shrink};
  Line y{jpeg::shrunk(source_.height, shrink), 0, static_cast<double>(source_.height) / shrink};
  for (Action& action : actions) {
    action.in = {x.size, y.size};
    if (action.kind == Kind::kResize) {
      x.feed(action.x);
      y.feed(action.y);
      return;
    }
    const Rect rect = action.rect;
    if (action.kind == Kind::kCrop) {
      action.rect = rect_of(x.crop(rect.left, rect.width, shrink), y.crop(rect.top, rect.height, shrink));
    }
    if (action.kind == Kind::kHflip) x.flip();
    if (action.kind == Kind::kVflip) y.flip();
    if (action.kind == Kind::kTranspose) std::swap(x, y);
    action.out = {x.size, y.size};
  }
}

Rect Plan::trace(int shrink) {
  if (shrink > 1) shrink_source(shrink);
  Rect wanted{0, 0, size_.width, size_.height};
  for (auto action = actions.rbegin(); action != actions.rend(); ++action) {
    check_area(action->operation->name, {wanted.width, wanted.height});
    action->wanted = wanted;
    if (action->kind == Kind::kAffine && !action->operation->read) {
      action->warps_in_part |= is_small_part_of_scene(*action);
      if (!action->warps_in_part || !is_in_parts_) check_area(action->operation->name, action->out);
    }
    wanted = action->needed = needed_by(*action);
    if (wanted.width == 0 || wanted.height == 0) {
      action->needed = {};
      wanted = {0, 0, 1, 1};  // so that no earlier action has to know about empty images
    }
  }
  return wanted;
}

}  // namespace pixelpipe::run
