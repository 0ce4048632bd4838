// COCO defines a polygon's mask on a grid of fifths of a pixel. Each edge is a digital line there, and a column of
// pixels changes between outside and inside wherever a line steps over that column's middle. Those steps are worked
// out directly, so an edge costs only as much as the columns that it spans inside the region.
#include "pixels/outlines.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

namespace pixelpipe::pixels {
namespace {

constexpr double kFarthest = 1e6;
// Crossings, and sixteenths of the pixels filled: under a second's work.
constexpr int64_t kMostWork = 1 << 25;

int fifths(double coordinate) {
  if (!(std::abs(coordinate) < kFarthest)) {
    throw std::invalid_argument("a polygon must be pairs of x and y under a million, but one has " +
                                std::to_string(coordinate));
  }
  return static_cast<int>(5 * coordinate + 0.5);
}

// The first pixel whose middle is not before this fifth, or 0.
int pixel_from(int fifth) { return std::max(fifth + 2, 0) / 5; }

Rect within(const Rect& region, int left, int top, int right, int bottom) {
  left = std::max(left, region.left), top = std::max(top, region.top);
  right = std::min(right, region.right()), bottom = std::min(bottom, region.bottom());
  return left < right && top < bottom ? Rect{left, top, right - left, bottom - top} : Rect{};
}

Rect bounds(const std::vector<double>& polygon, const Rect& region) {
  if (polygon.size() < 6) return {};
  int low[2] = {INT32_MAX, INT32_MAX}, high[2] = {INT32_MIN, INT32_MIN};
  for (size_t i = 0; i < polygon.size(); ++i) {
    const int value = fifths(polygon[i]);
    low[i % 2] = std::min(low[i % 2], value), high[i % 2] = std::max(high[i % 2], value);
  }
  return within(region, pixel_from(low[0]), pixel_from(low[1]), pixel_from(high[0]), pixel_from(high[1] + 1));
}

// Calls `visit(x, top, bottom)` for each stretch of ones within a column.
template <typename Visit>
void each_stretch(const std::vector<int64_t>& runs, int height, Visit visit) {
  int64_t start = 0;
  for (size_t i = 0; i < runs.size(); ++i) {
    const int64_t end = start + runs[i];
    while (i % 2 && start < end) {
      const int top = static_cast<int>(start % height);
      const int count = static_cast<int>(std::min<int64_t>(height - top, end - start));
      visit(static_cast<int>(start / height), top, top + count);
      start += count;
    }
    start = end;
  }
}

}  // namespace

// Five bits a character, lowest first, signed. From the fourth on, a run is stored less the run two before it.
std::vector<int64_t> unpack_runs(std::string_view text) {
  std::vector<int64_t> runs;
  int64_t value = 0, weight = 1;
  for (char character : text) {
    const int bits = character - 48;
    if (bits < 0 || bits > 63 || weight > int64_t{1} << 35) break;
    value += (bits & 31) * weight;
    weight *= 32;
    if (bits & 32) continue;
    value += (runs.size() > 2 ? runs[runs.size() - 2] : 0) - (bits & 16 ? weight : 0);
    if (value < 0 || value > int64_t{1} << 40) break;
    runs.push_back(value);
    value = 0, weight = 1;
  }
  const auto ends = std::count_if(text.begin(), text.end(), [](char character) { return !((character - 48) & 32); });
  if (weight != 1 || static_cast<size_t>(ends) != runs.size()) {
    throw std::invalid_argument("a run-length mask's string is damaged at run " + std::to_string(runs.size()));
  }
  return runs;
}

void Drawing::draw(const Outline& outline, int width, int height, const Rect& region) {
  outline.has_runs ? draw_runs(outline.runs, width, height, region) : draw_polygons(outline, region);
}

void Drawing::draw_polygons(const Outline& outline, const Rect& region) {
  std::vector<Rect> parts;
  box = {};
  work_ = 0;
  for (const std::vector<double>& polygon : outline.polygons) {
    const Rect& part = parts.emplace_back(bounds(polygon, region));
    if (part.width == 0) continue;
    const Rect old = box.width ? box : part;
    box = within(region, std::min(old.left, part.left), std::min(old.top, part.top),
                 std::max(old.right(), part.right()), std::max(old.bottom(), part.bottom()));
  }
  pixels.assign(static_cast<size_t>(box.width) * box.height, 0);
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].width == 0) continue;
    start(parts[i]);
    const std::vector<double>& polygon = outline.polygons[i];
    const size_t count = polygon.size() / 2;
    const auto point = [&](size_t j) { return Point{fifths(polygon[2 * j]), fifths(polygon[2 * j + 1])}; };
    for (size_t j = 0; j < count; ++j) cross(point(j), point((j + 1) % count));
    finish();
    work_ += static_cast<int64_t>(toggles_.size() / 16);
  }
}

void Drawing::cross(Point from, Point to) {
  const int first = std::max(pixel_from(std::min(from.x, to.x)), part_.left);
  const int end = std::min(pixel_from(std::max(from.x, to.x)), part_.right());
  if (first >= end) return;
  if ((work_ += end - first) > kMostWork) {
    throw std::invalid_argument("an object's polygons cross the image too often to be drawn: simplify them");
  }
  const bool shallow = std::abs(to.x - from.x) >= std::abs(to.y - from.y);
  if (shallow ? from.x > to.x : from.y > to.y) std::swap(from, to);
  const double across = to.x - from.x, down = to.y - from.y, slope = shallow ? down / across : across / down;
  const auto at = [&](int step) { return static_cast<int>((shallow ? from.y : from.x) + slope * step + 0.5); };
  for (int x = first; x < end; ++x) {
    const int middle = 5 * x + 2;  // the line steps between this fifth and the next
    if (shallow) {
      toggle(x, pixel_from(std::min(at(middle - from.x), at(middle + 1 - from.x))));
      continue;
    }
    int before = 0, after = to.y - from.y;
    while (after - before > 1) {
      const int step = before + (after - before) / 2;
      ((at(step) > middle) == (from.x > middle) ? before : after) = step;
    }
    toggle(x, pixel_from(from.y + before));
  }
}

void Drawing::draw_runs(const std::vector<int64_t>& runs, int width, int height, const Rect& region) {
  const int64_t area = int64_t{width} * height;
  int64_t total = 0;
  for (int64_t run : runs) {
    if (run < 0 || run > area) throw std::invalid_argument("a run-length mask has a run of " + std::to_string(run));
    total += run;
  }
  if (total != area) {
    throw std::invalid_argument("a run-length mask covers " + std::to_string(total) +
                                " pixels, but its image has height " + std::to_string(height) + " and width " +
                                std::to_string(width));
  }
  int left = width, top = height, right = 0, bottom = 0;
  each_stretch(runs, height, [&](int x, int from, int to) {
    left = std::min(left, x), right = x + 1, top = std::min(top, from), bottom = std::max(bottom, to);
  });
  box = within(region, left, top, right, bottom);
  pixels.assign(static_cast<size_t>(box.width) * box.height, 0);
  start(box);
  each_stretch(runs, height, [&](int x, int from, int to) {
    if (x >= box.left && x < box.right()) toggle(x, from), toggle(x, to);
  });
  finish();
}

void Drawing::start(const Rect& part) {
  part_ = part;
  toggles_.assign(static_cast<size_t>(part.width) * part.height, 0);
}

void Drawing::toggle(int x, int y) {
  if (y < part_.bottom()) toggles_[static_cast<size_t>(std::max(y - part_.top, 0)) * part_.width + x - part_.left] ^= 1;
}

void Drawing::finish() {
  const size_t width = part_.width;
  uint8_t* __restrict inside = toggles_.data();  // the first row becomes the state of each column
  for (int y = 0; y < part_.height; ++y) {
    uint8_t* __restrict to = &pixels[static_cast<size_t>(part_.top - box.top + y) * box.width + part_.left - box.left];
    const uint8_t* row = inside + y * width;
    for (size_t x = 0; y > 0 && x < width; ++x) inside[x] ^= row[x];
    for (size_t x = 0; x < width; ++x) to[x] |= inside[x];
  }
}

}  // namespace pixelpipe::pixels
