#include "run/lookup.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "run/arguments.h"

namespace pixelpipe::run {
namespace {

bool overlap(const Rect& a, const Rect& b) {
  return a.left < b.right() && b.left < a.right() && a.top < b.bottom() && b.top < a.bottom();
}

// The nearest pixel, with halves going to the even one, or -1 if that is not among `count`.
int nearest(float position, int count) {
  if (!(position >= -0.5f && position <= static_cast<float>(count))) return -1;
  const int whole = static_cast<int>(static_cast<double>(position) + 0x1.8p52 - 0x1.8p52);
  return whole < count ? whole : -1;
}

}  // namespace

bool is_nearest(const Action& action) {
  if (action.kind == Kind::kResize) return action.x.interpolation < pixels::Interpolation::kBilinear;
  return action.kind != Kind::kAffine || action.integers[0] == static_cast<int>(pixels::Sampling::kNearest);
}

int origin(const Action& action, bool along_x, int place) {
  const int count = along_x ? action.in.width : action.in.height;
  switch (action.kind) {
    case Kind::kCrop:
    case Kind::kPad:
      place += along_x ? action.rect.left : action.rect.top;
      if (action.edge != pixels::Edge::kConstant) return pixels::continued(place, count, action.edge);
      return place >= 0 && place < count ? place : -1;
    case Kind::kResize:
      return (along_x ? action.x : action.y).sources({place, 1}).first;
    default:
      return action.kind == (along_x ? Kind::kHflip : Kind::kVflip) ? count - 1 - place : place;
  }
}

Positions::Positions(const Action& action)
    : first_(
          pixels::first_row({action.values, action.out.width, action.out.height, pixels::Sampling::kNearest, nullptr},
                            action.in.width, action.in.height)),
      half_width_(static_cast<float>(action.in.width) / 2),
      half_height_(static_cast<float>(action.in.height) / 2) {
  if (action.operation->trace_back) refuse("%s cannot be among steps that blend a plane", action.operation->name);
}

Lookup::Axes::Axes(const std::vector<Action>& actions, size_t first, size_t end, Size size)
    : across(size.width), down(size.height) {
  std::iota(across.begin(), across.end(), 0);
  std::iota(down.begin(), down.end(), 0);
  for (size_t i = end; i-- > first;) {
    swapped ^= actions[i].kind == Kind::kTranspose;
    for (const bool along_x : {true, false}) {
      for (int& place : along_x != swapped ? across : down) {
        if (place >= 0 && (place = origin(actions[i], along_x, place)) < 0) place = static_cast<int>(i) - kFilled;
      }
    }
  }
}

void Lookup::Axes::follow(int& x, int& y) const {
  const int a = across[x], d = down[y];
  x = a < 0 && d < 0 ? std::max(a, d) : a < 0 || d < 0 ? std::min(a, d) : swapped ? d : a;
  y = swapped ? a : d;
}

void Lookup::build(const std::vector<Action>& actions, Size size) {
  const auto after_last_warp = [&](size_t end) {
    while (end > 0 && actions[end - 1].kind != Kind::kAffine) --end;
    return end;
  };
  size_t first = after_last_warp(actions.size());
  size_ = size;
  axes_ = Axes(actions, first, actions.size(), size);
  xs_.resize(first ? static_cast<size_t>(size.width) * size.height : 0);
  ys_.resize(xs_.size());
  if (first == 0) return;
  size_t i = 0;
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x, ++i) axes_.follow(xs_[i] = x, ys_[i] = y);
  }
  while (first > 0) {
    const size_t warp = first - 1;
    first = after_last_warp(warp);
    unwarp(actions[warp], static_cast<int>(warp) - kFilled, Axes(actions, first, warp, actions[warp].in));
  }
  find_reaches();
}

void Lookup::unwarp(const Action& action, int filled, const Axes& before) {
  if (action.operation->trace_back) return trace_back(action, filled, before);
  const Positions positions(action);
  const Size in = action.in;
  for (size_t i = 0; i < xs_.size(); ++i) {
    if (xs_[i] < 0) continue;
    int x = nearest(positions.x(xs_[i], ys_[i]), in.width), y = nearest(positions.y(xs_[i], ys_[i]), in.height);
    if (x < 0 || y < 0) {
      x = filled;
    } else {
      before.follow(x, y);
    }
    xs_[i] = x, ys_[i] = y;
  }
}

void Lookup::trace_back(const Action& action, int filled, const Axes& before) {
  constexpr size_t kBlock = 256;
  int xs[kBlock], ys[kBlock];
  for (size_t start = 0; start < xs_.size(); start += kBlock) {
    const int count = static_cast<int>(std::min(kBlock, xs_.size() - start));
    std::copy_n(&xs_[start], count, xs);
    std::copy_n(&ys_[start], count, ys);
    action.operation->trace_back(action, xs, ys, count);
    for (int i = 0; i < count; ++i) {
      int &x = xs_[start + i], &y = ys_[start + i];
      if (x < 0) continue;
      x = xs[i] < 0 ? filled : xs[i], y = ys[i];
      if (x >= 0) before.follow(x, y);
    }
  }
}

void Lookup::find_reaches() {
  reaches_.clear();
  for (size_t row = 0; row < xs_.size(); row += size_.width) {
    for (size_t start = row, end = row + size_.width; start < end; start += kSpan) {
      int left = kFilled, top = kFilled, right = 0, bottom = 0;
      for (size_t i = start; i < std::min(start + kSpan, end); ++i) {
        if (xs_[i] < 0) continue;
        left = std::min(left, xs_[i]), right = std::max(right, xs_[i] + 1);
        top = std::min(top, ys_[i]), bottom = std::max(bottom, ys_[i] + 1);
      }
      reaches_.push_back({left, top, right - left, bottom - top});
    }
  }
}

template <typename T>
void Lookup::gather(PlaneOf<const T> source, const Rect& box, const std::vector<T>& fills, T* out) const {
  const bool blank = std::all_of(fills.begin(), fills.end(), [](T fill) { return fill == 0; });
  const size_t width = size_.width;
  if (blank) std::memset(out, 0, width * size_.height * sizeof(T));
  if (xs_.empty()) return gather_lines(source, box, blank ? std::vector<T>() : fills, out);
  const Rect* reach = reaches_.data();
  for (size_t row = 0; row < xs_.size(); row += width) {
    for (size_t start = row; start < row + width; start += kSpan) {
      if (!overlap(*reach++, box) && blank) continue;
      for (size_t i = start, end = std::min(start + kSpan, row + width); i < end; ++i) {
        const int x = xs_[i] - box.left, y = ys_[i] - box.top;
        const bool held = x >= 0 && x < box.width && y >= 0 && y < box.height;
        out[i] = held ? source.row(y)[x] : xs_[i] < 0 ? fills[xs_[i] + kFilled] : 0;
      }
    }
  }
}

// With no `fills`, the output is all zeros already, so only what shows of the box is written.
template <typename T>
void Lookup::gather_lines(PlaneOf<const T> source, const Rect& box, const std::vector<T>& fills, T* out) const {
  const pixels::Span sides[] = {{box.left, box.width}, {box.top, box.height}};
  const pixels::Span along = sides[axes_.swapped], other = sides[!axes_.swapped];
  const std::ptrdiff_t steps[] = {1, source.stride};

  // The columns that show the box, as stretches with each column's offset in a line of the source.
  std::vector<pixels::Span> stretches;
  std::vector<std::ptrdiff_t> offsets(size_.width);
  for (int x = 0; x < size_.width; ++x) {
    if (axes_.across[x] < along.first || axes_.across[x] >= along.end()) continue;
    offsets[x] = (axes_.across[x] - along.first) * steps[axes_.swapped];
    if (stretches.empty() || stretches.back().end() != x) stretches.push_back({x, 0});
    ++stretches.back().size;
  }

  for (int y = 0; y < size_.height; ++y, out += size_.width) {
    const int line = axes_.down[y];
    const bool repeats = y > 0 && line == axes_.down[y - 1];
    for (int x = 0; x < size_.width && !fills.empty(); ++x) {
      const int column = axes_.across[x],
                place = column < 0 && line < 0 ? std::max(column, line) : std::min(column, line);
      out[x] = place < 0 ? fills[place + kFilled] : 0;
    }
    if (line < other.first || line >= other.end()) continue;
    const T* __restrict from = source.data + (line - other.first) * steps[!axes_.swapped];
    for (const pixels::Span stretch : stretches) {
      T* __restrict to = out + stretch.first;
      const std::ptrdiff_t* __restrict offset = offsets.data() + stretch.first;
      if (repeats) {
        std::memcpy(to, to - size_.width, stretch.size * sizeof(T));
      } else {
#pragma GCC unroll 4
        for (int x = 0; x < stretch.size; ++x) to[x] = from[offset[x]];
      }
    }
  }
}

// Values are only copied, so one type of each size serves for all.
template void Lookup::gather(PlaneOf<const uint8_t>, const Rect&, const std::vector<uint8_t>&, uint8_t*) const;
template void Lookup::gather(PlaneOf<const uint16_t>, const Rect&, const std::vector<uint16_t>&, uint16_t*) const;
template void Lookup::gather(PlaneOf<const uint32_t>, const Rect&, const std::vector<uint32_t>&, uint32_t*) const;
template void Lookup::gather(PlaneOf<const uint64_t>, const Rect&, const std::vector<uint64_t>&, uint64_t*) const;

}  // namespace pixelpipe::run
