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

void Lookup::Axes::follow(int* xs, int* ys, int count) const {
  const int *const columns = across.data(), *const rows = down.data();
  const bool swaps = swapped;
  for (int i = 0; i < count; ++i) {
    if (xs[i] < 0) continue;
    const int a = columns[xs[i]], d = rows[ys[i]];
    xs[i] = swaps ? d : a, ys[i] = swaps ? a : d;
    if (__builtin_expect((a | d) < 0, 0)) xs[i] = a < 0 && d < 0 ? std::max(a, d) : std::min(a, d);
  }
}

void Lookup::Warp::follow(int* xs, int* ys, int count) const {
  const int fill = filled;
  if (action.operation->trace_back) {
    int earlier[kSpan];
    std::copy_n(xs, count, earlier);
    action.operation->trace_back(action, xs, ys, count);
    for (int i = 0; i < count; ++i) xs[i] = earlier[i] < 0 ? earlier[i] : xs[i] < 0 ? fill : xs[i];
  } else {
    const Size in = action.in;
    const Positions own = *positions;
    for (int i = 0; i < count; ++i) {
      if (xs[i] < 0) continue;
      const int x = nearest(own.x(xs[i], ys[i]), in.width), y = nearest(own.y(xs[i], ys[i]), in.height);
      xs[i] = x < 0 || y < 0 ? fill : x, ys[i] = y;
    }
  }
  before.follow(xs, ys, count);
}

void Lookup::build(const std::vector<Action>& actions, Size size) {
  const auto after_last_warp = [&](size_t end) {
    while (end > 0 && actions[end - 1].kind != Kind::kAffine) --end;
    return end;
  };
  size_t first = after_last_warp(actions.size());
  size_ = size;
  axes_ = Axes(actions, first, actions.size(), size);
  warps_.clear();
  table_ = {};
  while (first > 0) {
    const Action& action = actions[first - 1];
    const size_t warp = first - 1;
    first = after_last_warp(warp);
    warps_.push_back({action, static_cast<int>(warp) - kFilled, Axes(actions, first, warp, action.in), {}});
    if (!action.operation->trace_back) warps_.back().positions.emplace(action);
  }
}

void Lookup::find_sources(int left, int y, int count, int* xs, int* ys) const {
  const int *const across = &axes_.across[left], d = axes_.down[y];
  const bool swaps = axes_.swapped;
  for (int i = 0; i < count; ++i) {
    const int a = across[i];
    xs[i] = (a & d) < 0 ? std::max(a, d) : (a | d) < 0 ? std::min(a, d) : swaps ? d : a;
    ys[i] = swaps ? a : d;
  }
  for (const Warp& warp : warps_) warp.follow(xs, ys, count);
}

void Lookup::tabulate() const {
  table_.xs.resize(static_cast<size_t>(size_.width) * size_.height);
  table_.ys.resize(table_.xs.size());
  int *xs = table_.xs.data(), *ys = table_.ys.data();
  for (int y = 0; y < size_.height; ++y) {
    for (int x = 0, count; x < size_.width; x += count, xs += count, ys += count) {
      find_sources(x, y, count = std::min(kSpan, size_.width - x), xs, ys);
      int left = kFilled, top = kFilled, right = 0, bottom = 0;
      for (int i = 0; i < count; ++i) {
        if (xs[i] < 0) continue;
        left = std::min(left, xs[i]), right = std::max(right, xs[i] + 1);
        top = std::min(top, ys[i]), bottom = std::max(bottom, ys[i] + 1);
      }
      table_.reaches.push_back({left, top, right - left, bottom - top});
    }
  }
}

template <typename T>
void Lookup::gather(PlaneOf<const T> source, const Rect& box, const std::vector<T>& fills, T* out) const {
  const bool blank = std::all_of(fills.begin(), fills.end(), [](T fill) { return fill == 0; });
  const Size size = size_;
  if (blank) std::memset(out, 0, static_cast<size_t>(size.width) * size.height * sizeof(T));
  if (warps_.empty()) return gather_lines(source, box, blank ? std::vector<T>() : fills, out);
  if (++table_.uses == 2) tabulate();  // a table costs more than it saves on a single plane
  const bool tabulated = table_.uses > 1;
  const Rect held = box, *reach = table_.reaches.data();
  const T* const fill = fills.data();
  int own_xs[kSpan], own_ys[kSpan];
  size_t at = 0;
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0, count; x < size.width; x += count, at += count) {
      count = std::min(kSpan, size.width - x);
      if (tabulated && !overlap(*reach++, held) && blank) continue;
      if (!tabulated) find_sources(x, y, count, own_xs, own_ys);
      const int *const xs = tabulated ? &table_.xs[at] : own_xs, *const ys = tabulated ? &table_.ys[at] : own_ys;
      for (int i = 0; i < count; ++i) {
        const unsigned column = xs[i] - held.left, row = ys[i] - held.top;
        if (column < static_cast<unsigned>(held.width) && row < static_cast<unsigned>(held.height)) {
          out[at + i] = source.data[row * source.stride + column];
        } else {
          out[at + i] = xs[i] < 0 ? fill[xs[i] + kFilled] : 0;
        }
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
